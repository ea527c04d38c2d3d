/* Allocates through NVIDIA's own libraries by the route that a macro selects. Without a GPU every
   call fails, and the output shows how. */
#define _GNU_SOURCE
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

/* Replaces `*wanted` by the place in the runtime's own data that holds the same value, if any. */
static int find_in_runtime(struct dl_phdr_info *object, size_t size, void *wanted) {
    if (*object->dlpi_name && !strstr(object->dlpi_name, "libcudart")) return 0;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        void *slot = memmem((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz, wanted, sizeof slot);
        if (slot) return *(void **)wanted = slot, 1;
    }
    return 0;
}

int main(void) {
#if defined(RUNTIME)
    void *pointer = NULL;
    printf("%d\n", cudaMalloc(&pointer, 1111)); /* site: runtime */
    /* The runtime gave up at cuInit, but it had already looked up its table of driver functions.
       The allocation goes through the entry that it would have used. */
    void *slot = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuMemAlloc_v2");
    if (!dl_iterate_phdr(find_in_runtime, &slot)) return 1;
    __typeof__(&cuMemAlloc) allocate = *(void **)slot;
#elif defined(IMPORT)
    printf("%d\n", cuInit(0));
    __typeof__(&cuMemAlloc) allocate = cuMemAlloc;
#else
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    printf("%d\n", ((__typeof__(&cuInit))dlsym(driver, "cuInit"))(0));
    __typeof__(&cuMemAlloc) allocate = dlsym(driver, "cuMemAlloc_v2");
#endif
#if defined(LOOKUP)
    __typeof__(&cuGetProcAddress) lookup = dlsym(driver, "cuGetProcAddress_v2");
    printf("%d\n", lookup("cuGetProcAddress", (void **)&lookup, 12000, 0, NULL));
    printf("%d\n", lookup("cuMemAlloc", (void **)&allocate, 12000, 0, NULL));
    __typeof__(&cuMemAllocAsync) allocate_async;
    printf("%d\n", lookup("cuMemAllocAsync", (void **)&allocate_async, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
#endif
    CUdeviceptr block = 7;
    printf("%d\n", allocate(&block, 4096)); /* site: refused */
#if defined(LOOKUP)
    printf("%d\n", allocate_async(&block, 8192, NULL)); /* site: refused async */
#endif
    printf("%llu\n", block);
}
