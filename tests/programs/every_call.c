/* Makes each recorded call once, by the route that ROUTE names. */
#include "driver.h"

static void *by_dlsym(const char *name) {
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

/* As the CUDA runtime does it: through the pointer that the lookup returns for itself. */
static void *by_lookup(const char *name) {
    __typeof__(&cuGetProcAddress_v2) lookup = by_dlsym("cuGetProcAddress_v2");
    OK(lookup("cuGetProcAddress", (void **)&lookup, 12000, 0, NULL));
    void *found;
    OK(lookup(strndupa(name, strcspn(name, "_")), &found, 12000, strstr(name, "_ptsz") ? 2 : 0, NULL));
    return found;
}

#define IMPORT(name) name
#define DLSYM(name) ((__typeof__(&name))by_dlsym(#name))
#define LOOKUP(name) ((__typeof__(&name))by_lookup(#name))

int main(void) {
    Pointer pointer;
    size_t pitch;
    void *host;
    Handle stream_of_1, pool_of_1, host_pool, current;
    use_device(1);
    OK(cuStreamCreate(&stream_of_1, 0));
    Handle context = use_device(0);
    OK(ROUTE(cuMemPoolCreate)(&pool_of_1, &(Properties){1, 0, ON_DEVICE, 1}));
    OK(ROUTE(cuMemPoolCreate)(&host_pool, &(Properties){1, 0, ON_HOST, 0}));

    OK(ROUTE(cuMemAlloc_v2)(&pointer, 1000)); /* site: plain */
    OK(ROUTE(cuMemFree_v2)(pointer));
    EXPECT(1, ROUTE(cuMemFree_v2)(pointer)); /* site: double free */
    OK(ROUTE(cuMemAllocPitch_v2)(&pointer, &pitch, 100, 3, 4));
    OK(ROUTE(cuMemFreeAsync)(pointer, NULL));
    OK(ROUTE(cuMemAllocManaged)(&pointer, 3000, 1));
    OK(ROUTE(cuMemAllocAsync)(&pointer, 4000, NULL));
    OK(ROUTE(cuMemAllocAsync_ptsz)(&pointer, 5000, NULL));
    OK(ROUTE(cuMemFreeAsync_ptsz)(pointer, NULL));
    OK(ROUTE(cuMemAllocAsync)(&pointer, 6000, stream_of_1));
    OK(ROUTE(cuMemFree_v2)(pointer));
    OK(ROUTE(cuMemAllocFromPoolAsync)(&pointer, 7000, pool_of_1, NULL));
    OK(ROUTE(cuMemAllocFromPoolAsync_ptsz)(&pointer, 8000, host_pool, NULL));
    EXPECT(OUT_OF_MEMORY, ROUTE(cuMemAllocFromPoolAsync)(&pointer, MIB * MIB, pool_of_1, NULL)); /* site: refused */
    OK(ROUTE(cuMemAllocHost_v2)(&host, 9000));
    OK(ROUTE(cuMemHostAlloc)(&host, 10000, 0));
    OK(ROUTE(cuMemFreeHost)(host));
    OK(ROUTE(cuMemAllocAsync)(&pointer, 0, NULL));
    OK(ROUTE(cuMemFree_v2)(0));

    OK(cuCtxGetCurrent(&current));
    EXPECT(1, current == context);
}
