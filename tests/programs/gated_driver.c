/* A driver that holds an allocation of GATED bytes until the program opens the gate. */
#include "driver.h"

enum { GATED = 300 };
_Atomic int is_at_gate, is_gate_open;

int cuInit(unsigned flags) {
    return 0;
}

int cuCtxGetCurrent(Handle *context) {
    *context = (Handle)KIB;
    return 0;
}

int cuCtxGetDevice(int *device) {
    return *device = 0;
}

int cuMemAlloc_v2(Pointer *out, size_t size) {
    static _Atomic Pointer blocks;
    *out = ++blocks * MIB;
    if (size == GATED) for (is_at_gate = 1; !is_gate_open;) usleep(100);
    return 0;
}

int cuMemFree_v2(Pointer pointer) {
    return 0;
}
