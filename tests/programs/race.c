/* Eight threads allocate and free at random, and hand blocks to each other. */
#include "driver.h"
#include <stdatomic.h>

enum { THREADS = 8, ROUNDS = 20000, SHELVES = 4 };

static Handle context;
static _Atomic Pointer shelves[SHELVES];

static void *work(void *seed_argument) {
    unsigned seed = (uintptr_t)seed_argument;
    OK(cuCtxSetCurrent(context));
    for (int round = 0; round < ROUNDS; round++) {
        Pointer block;
        size_t size = 1 + rand_r(&seed) % 1024;
        OK(rand_r(&seed) % 2 ? cuMemAlloc_v2(&block, size) : cuMemAllocAsync(&block, size, NULL));
        if (rand_r(&seed) % 2) block = atomic_exchange(&shelves[rand_r(&seed) % SHELVES], block);
        OK(rand_r(&seed) % 2 ? cuMemFree_v2(block) : cuMemFreeAsync(block, NULL));
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    context = use_device(0);
    for (uintptr_t index = 0; index < THREADS; index++) OK(pthread_create(&threads[index], NULL, work, (void *)(index + 1)));
    for (int index = 0; index < THREADS; index++) OK(pthread_join(threads[index], NULL));
    for (int index = 0; index < SHELVES; index++) OK(cuMemFree_v2(shelves[index]));
}
