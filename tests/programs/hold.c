/* Allocates the number of bytes in its first argument, then ends as its second says. */
#include "waiting.h"

int main(int count, char **arguments) {
    Pointer block, copy;
    const char *ending = count > 2 ? arguments[2] : "";
    char back[6];
    use_device(0);
    int result = cuMemAlloc_v2(&block, strtoull(arguments[1], NULL, 10)); /* site: held */
    if (!strcmp(ending, "kill")) raise(SIGKILL);
    if (!strcmp(ending, "kill-soon")) wait_until_recorded(), raise(SIGKILL);
    if (!strcmp(ending, "abort-soon")) wait_until_recorded(), abort();
    if (!strcmp(ending, "wait")) checkpoint();
    if (!strcmp(ending, "copy")) {
        OK(cuMemAllocAsync(&copy, 10000, NULL));
        OK(cuMemcpyHtoD_v2(block + 1, "hello", 6));
        OK(cuMemcpyDtoD_v2(copy + 4093, block + 1, 6));
        OK(cuMemcpyDtoH_v2(back, copy + 4093, 6));
        EXPECT(1, cuMemcpyDtoH_v2(back, copy + 9999, 6));
        puts(back);
    }
    return result;
}
