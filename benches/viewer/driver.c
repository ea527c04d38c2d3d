/* A driver that does no work, but gives each live block an address of its own. For one thread. */
#include <stddef.h>

static unsigned long long vacant[1024], fresh = 0x100000000000;
static int vacant_count;

int cuCtxGetCurrent(void **context) {
    return !(*context = (void *)0x1000);
}

int cuCtxGetDevice(int *device) {
    return *device = 0;
}

int cuMemAlloc_v2(unsigned long long *out, size_t size) {
    *out = vacant_count ? vacant[--vacant_count] : (fresh += 64 << 20);
    return size == 0;
}

int cuMemFree_v2(unsigned long long pointer) {
    if (vacant_count < 1024) vacant[vacant_count++] = pointer;
    return 0;
}
