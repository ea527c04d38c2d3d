/* A driver that does no work and takes no lock, so that only the recorder's cost is measured. */
#include <stddef.h>

int cuCtxGetCurrent(void **context) {
    return !(*context = (void *)0x1000);
}

int cuCtxGetDevice(int *device) {
    return *device = 0;
}

int cuMemAlloc_v2(unsigned long long *out, size_t size) {
    *out = 0x100000000000 + 512 * size;
    return 0;
}

int cuMemFree_v2(unsigned long long pointer) {
    return pointer == 0;
}

int cuLaunchKernel(void *kernel) {
    return kernel == NULL;
}
