/* A driver in which a signal arrives during an allocation of 13 bytes. */
#include <signal.h>
#include <stddef.h>

int cuCtxGetCurrent(void **context) {
    return !(*context = (void *)0x1000);
}

int cuCtxGetDevice(int *device) {
    return *device = 0;
}

int cuMemAlloc_v2(unsigned long long *out, size_t size) {
    if (size == 13) raise(SIGALRM);
    *out = size << 20;
    return 0;
}

int cuMemFree_v2(unsigned long long pointer) {
    return pointer == 0;
}
