// Many events, and then a quiet time with one short spike.
#include "driver.h"

int main(void) {
    use_device(0);
    PLAIN(GIB);
    REPEAT(pair, 150000) FREE(ALLOC(MIB));
    usleep(1500000);
    Pointer spike = PLAIN(8 * GIB);
    usleep(5000);
    cuMemFree_v2(spike);
    usleep(1500000);
    FREE(ALLOC(MIB));
}
