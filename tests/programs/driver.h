/* The part of the driver API that the test programs use, so that they need no CUDA toolkit. */
#pragma once
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned long long Pointer;
typedef void *Handle;
typedef struct {
    int allocation_type, handle_types, location_type, location_id;
    char rest[72];
} Properties;

typedef struct {
    size_t width, height;
    int format, channels;
} Shape;
typedef struct {
    char bytes[64];
} IpcHandle;

enum { ON_DEVICE = 1, ON_HOST = 3, OUT_OF_MEMORY = 2, RELEASE_THRESHOLD = 4, RESERVED_HIGH = 6, AUTO_FREE = 1 };
#define KIB (1ull << 10)
#define MIB (1ull << 20)
#define GIB (1ull << 30)

int cuInit(unsigned);
int cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);
int cuDevicePrimaryCtxRetain(Handle *, int);
int cuCtxSetCurrent(Handle);
int cuCtxGetCurrent(Handle *);
int cuCtxSynchronize(void);
int cuStreamCreate(Handle *, unsigned);
int cuMemGetInfo_v2(size_t *, size_t *);
int cuMemAlloc_v2(Pointer *, size_t);
int cuMemAllocPitch_v2(Pointer *, size_t *, size_t, size_t, unsigned);
int cuMemAllocManaged(Pointer *, size_t, unsigned);
int cuMemFree_v2(Pointer);
int cuMemAllocAsync(Pointer *, size_t, Handle);
int cuMemAllocAsync_ptsz(Pointer *, size_t, Handle);
int cuMemAllocFromPoolAsync(Pointer *, size_t, Handle, Handle);
int cuMemAllocFromPoolAsync_ptsz(Pointer *, size_t, Handle, Handle);
int cuMemFreeAsync(Pointer, Handle);
int cuMemFreeAsync_ptsz(Pointer, Handle);
int cuMemAllocHost_v2(void **, size_t);
int cuMemHostAlloc(void **, size_t, unsigned);
int cuMemFreeHost(void *);
int cuMemPoolCreate(Handle *, const Properties *);
int cuMemPoolDestroy(Handle);
int cuMemPoolTrimTo(Handle, size_t);
int cuMemPoolSetAttribute(Handle, int, const uint64_t *);
int cuMemPoolGetAttribute(Handle, int, uint64_t *);
int cuDeviceGetDefaultMemPool(Handle *, int);
int cuDevicePrimaryCtxRelease_v2(int);
int cuDevicePrimaryCtxReset(int);
int cuDevicePrimaryCtxGetState(int, unsigned *, int *);
int cuCtxCreate_v2(Handle *, unsigned, int);
int cuCtxDestroy_v2(Handle);
int cuStreamDestroy_v2(Handle);
int cuEventCreate(Handle *, unsigned);
int cuEventRecord(Handle, Handle);
int cuStreamWaitEvent(Handle, Handle, unsigned);
int cuModuleLoadData(Handle *, const void *);
int cuModuleUnload(Handle);
int cuLaunchKernel(Handle, int, int, int, int, int, int, int, Handle, void *, void *);
int cuMemAddressReserve(Pointer *, size_t, size_t, Pointer, uint64_t);
int cuMemCreate(Handle *, size_t, const Properties *, uint64_t);
int cuMemRelease(Handle);
int cuMemRetainAllocationHandle(Handle *, Pointer);
int cuMemMap(Pointer, size_t, size_t, Handle, uint64_t);
int cuMemUnmap(Pointer, size_t);
int cuArrayCreate_v2(Handle *, const Shape *);
int cuArrayDestroy(Handle);
int cuMemHostRegister_v2(void *, size_t, unsigned);
int cuMemHostUnregister(void *);
int cuIpcGetMemHandle(IpcHandle *, Pointer);
int cuIpcOpenMemHandle_v2(Pointer *, IpcHandle, unsigned);
int cuIpcCloseMemHandle(Pointer);
int cuStreamBeginCapture_v2(Handle, int);
int cuStreamEndCapture(Handle, Handle *);
int cuGraphInstantiateWithFlags(Handle *, Handle, uint64_t);
int cuGraphLaunch(Handle, Handle);
int cuGraphDestroy(Handle);
int cuGraphExecDestroy(Handle);
int cuMemcpyHtoD_v2(Pointer, const void *, size_t);
int cuMemcpyDtoD_v2(Pointer, Pointer, size_t);
int cuMemcpyDtoH_v2(void *, Pointer, size_t);

#ifdef __cplusplus
}
#endif

#define EXPECT(expected, call) \
    do { \
        long found_ = (call); \
        if (found_ != (expected)) { \
            fprintf(stderr, "%s:%d: %s gave %ld\n", __FILE__, __LINE__, #call, found_); \
            _exit(99); \
        } \
    } while (0)
#define OK(call) EXPECT(0, call)

static inline Handle use_device(int device) {
    Handle context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

/* Macros, so that each use is a site of its own. */
#define ALLOC(size) ({ Pointer new_; OK(cuMemAllocAsync(&new_, size, NULL)); new_; })
#define PLAIN(size) ({ Pointer new_; OK(cuMemAlloc_v2(&new_, size)); new_; })
#define FREE(block) OK(cuMemFreeAsync(block, NULL))
#define REPEAT(index, count) for (long index = 0, index##_end = (count); index < index##_end; index++)

/* Runs the function that the first argument names. */
#define SCENARIO(name) if (!strcmp(arguments[1], #name)) return name(), 0

/* Tells the test that the program has got this far, and waits for a line or the end of input. */
static inline void checkpoint(void) {
    puts("ready");
    fflush(stdout);
    getchar();
}
