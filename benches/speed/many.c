/* Usage: many STACKS BLOCKS
   Keeps BLOCKS blocks, from STACKS different stacks of about 40 frames. */
#include <stdlib.h>

int cuMemAlloc_v2(unsigned long long *, size_t);

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

__attribute__((noinline, noclone)) static void descend(unsigned long path, int depth) {
    unsigned long long block;
    if (depth == 0) {
        cuMemAlloc_v2(&block, 256 + rand() % 4096);
    } else if (path >> (depth - 1) & 1) {
        descend(path, depth - 1);
        KEEP(1);
    } else {
        descend(path, depth - 1);
        KEEP(2);
    }
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    /* The stacks part ten frames before their ends, so they share few of their inner frames. */
    for (long block = 0; block < atol(arguments[2]); block++) descend(block % atol(arguments[1]) << 10, 36);
}
