/* A driver that keeps no books, so that all the memory and time that a block costs are the recorder's. */
#include <stddef.h>

int cuCtxGetCurrent(void **context) {
    return !(*context = (void *)0x1000);
}

int cuCtxGetDevice(int *device) {
    return *device = 0;
}

int cuCtxDestroy_v2(void *context) {
    return context == NULL;
}

int cuMemAlloc_v2(unsigned long long *out, size_t size) {
    static unsigned long long next = 0x7f0000000000;
    *out = next, next += (size + 511) / 512 * 512;
    return 0;
}

int cuMemFree_v2(unsigned long long pointer) {
    return pointer == 0;
}
