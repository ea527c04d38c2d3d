// An allocation in an inlined C++ method.
#include "driver.h"

namespace engine {
struct Cache {
    Pointer block;
    __attribute__((always_inline)) inline void grow(size_t bytes) {
        OK(cuMemAlloc_v2(&block, bytes)); // site: inlined
    }
};
} // namespace engine

int main() {
    use_device(0);
    engine::Cache().grow(4096); // site: caller
}
