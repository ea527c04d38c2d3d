/* Takes pointers into NVIDIA's own driver by each route at its start, and calls them for each line of its standard
   input. Without a GPU every call fails, and the output shows how. */
#include "driver.h"

int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*look_up)(const char *, void *, int, uint64_t) = dlsym(driver, "cuGetProcAddress");
    __typeof__(&cuMemAlloc_v2) volatile imported = cuMemAlloc_v2, found = dlsym(driver, "cuMemAlloc_v2");
    __typeof__(&cuMemAllocAsync) looked_up;
    OK(look_up("cuMemAllocAsync", &looked_up, 11030, 2));
    cuInit(0);
    printf("ready\n");
    for (Pointer block; getchar() != EOF; printf("done\n")) {
        printf("%d ", imported(&block, 1));        /* site: route */
        printf("%d ", found(&block, 2));           /* site: route */
        printf("%d ", looked_up(&block, 3, NULL)); /* site: route */
    }
}
