/* Usage: long_churn SEED PAIRS
   Blocks of random sizes from 512 stacks. A few are never freed, and a few make a spike. */
#include "driver.h"

static Pointer blocks[64];

__attribute__((noinline)) static void descend(int path, int depth) {
    if (depth && path >> (depth - 1) & 1) {
        descend(path, depth - 1);
    } else if (depth) {
        descend(path, depth - 1);
    } else if (rand() % 300 == 0) {
        PLAIN(4 * KIB); /* site: leak */
    } else if (rand() % 20000 == 0) {
        OK(cuMemFree_v2(PLAIN(GIB + rand() % GIB))); /* site: spike */
    } else {
        Pointer *slot = &blocks[rand() % 64];
        OK(cuMemFree_v2(*slot));
        *slot = PLAIN(1 + rand() % (4 * MIB));
    }
}

int main(int count, char **arguments) {
    use_device(0);
    srand(atoi(arguments[1]));
    PLAIN(10 * GIB);
    REPEAT(pair, atol(arguments[count - 1])) descend(rand(), 9);
}
