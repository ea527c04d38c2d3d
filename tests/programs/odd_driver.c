/* A tiny driver with the faults that the simulator does not have. BASE is its one address. */
#include "driver.h"

int cuInit(unsigned flags) {
    return flags;
}

/* There is one handle for every context, which is on the device that the latest was made for. */
static int latest_device;

int cuCtxCreate_v2(Handle *out, unsigned flags, int device) {
    latest_device = device;
    return cuCtxGetCurrent(out);
}

int cuCtxGetCurrent(Handle *out) {
    *out = (Handle)0x7000;
    return 0;
}

int cuCtxDestroy_v2(Handle context) {
    return 0;
}

#ifndef WITHOUT_DEVICE_QUERY
int cuCtxGetDevice(int *device) {
    errno = ERANGE;
    *device = latest_device;
    return 0;
}
#endif

int cuMemAlloc_v2(Pointer *out, size_t size) {
    *out = BASE + (size == 1 ? 4096 : 0);
    return 0;
}

_Atomic int is_freeing;

/* The memory can be handed out again at once, but the call never returns. */
int cuMemFree_v2(Pointer pointer) {
    while (pointer) is_freeing = 1, pause();
    return 0;
}

/* There is no cuMemGetAddressRange_v2, so the size of an import cannot be asked. */
int cuIpcOpenMemHandle_v2(Pointer *out, IpcHandle handle, unsigned flags) {
    static int opened;
    *out = BASE + 8192 * ++opened;
    return 0;
}

int cuIpcCloseMemHandle(Pointer pointer) {
    return 0;
}

static int future_variant(void) {
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status) {
    *out = future_variant;
    return 0;
}
