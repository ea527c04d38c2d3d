/* Allocates and frees as many blocks as its argument says, of sizes that do not compress. */
#include "driver.h"

int main(int count, char **arguments) {
    Pointer kept, block;
    unsigned seed = 1;
    use_device(0);
    OK(cuMemAlloc_v2(&kept, 12345)); /* site: kept */
    for (long left = atol(arguments[1]); left > 0; left--) {
        OK(cuMemAllocAsync(&block, 1 + rand_r(&seed) % (16 * MIB), NULL));
        OK(cuMemFreeAsync(block, NULL));
    }
    if (count > 2) checkpoint();
    puts("done");
}
