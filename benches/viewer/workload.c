/* Usage: workload PAIRS
   A model's weights, then PAIRS allocations of random sizes on 1,000 stacks. Each lives for a few
   dozen others, and one in 10,000 is never freed. */
#include <stdlib.h>

int cuMemAlloc_v2(unsigned long long *, size_t);
int cuMemFree_v2(unsigned long long);

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FRAME __attribute__((noinline, noclone)) static void

static unsigned long long blocks[64];
static unsigned seed = 1;

FRAME allocate(unsigned path) {
    unsigned long long *slot = &blocks[rand_r(&seed) % 64], lost;
    if (*slot) cuMemFree_v2(*slot);
    if (path % 2) cuMemAlloc_v2(slot, 1 + rand_r(&seed) % (1 << 24));
    else cuMemAlloc_v2(slot, 1 + rand_r(&seed) % (1 << 20));
    if (rand_r(&seed) % 10000 == 0) cuMemAlloc_v2(&lost, 1 << 20);
    KEEP(path);
}

#define LEVEL(bit, next) \
    FRAME level##bit(unsigned path) { \
        if (path >> bit & 1) { next(path); KEEP(1); } else { next(path); KEEP(2); } \
    }
LEVEL(1, allocate)
LEVEL(2, level1)
LEVEL(3, level2)
LEVEL(4, level3)
LEVEL(5, level4)
LEVEL(6, level5)
LEVEL(7, level6)
LEVEL(8, level7)
LEVEL(9, level8)

int main(int count, char **arguments) {
    unsigned long long weights;
    if (count != 2) return 2;
    for (int layer = 0; layer < 100; layer++) cuMemAlloc_v2(&weights, 50 << 20);
    for (long done = 0, pairs = atol(arguments[1]); done < pairs; done++) level9(rand_r(&seed) % 1000);
}
