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

enum { ON_DEVICE = 1, ON_HOST = 3, OUT_OF_MEMORY = 2 };
#define MIB (1ull << 20)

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

/* Tells the test that the program has got this far, and waits for a line or the end of input. */
static inline void checkpoint(void) {
    puts("ready");
    fflush(stdout);
    getchar();
}
