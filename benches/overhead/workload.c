/* Usage: workload cuda|heap STACKS PAIRS
   Allocates and frees under 40 frames, on STACKS different stacks in random order, and prints the
   nanoseconds that a pair took. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int cuMemAlloc_v2(unsigned long long *, size_t);
int cuMemFree_v2(unsigned long long);

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FRAME __attribute__((noinline, noclone)) static void

static int use_cuda;

FRAME pair(unsigned path) {
    unsigned long long block;
    if (use_cuda) {
        cuMemAlloc_v2(&block, 64 + path);
        cuMemFree_v2(block);
    } else {
        void *heap = malloc(64 + path);
        KEEP(heap);
        free(heap);
    }
    KEEP(path);
}

/* A level with two call sites, chosen by one bit of the path, and three with one. */
#define LINK(name, next) FRAME name(unsigned path) { next(path); KEEP(path); }
#define LEVELS(bit, next) \
    LINK(a##bit, next) LINK(b##bit, a##bit) LINK(c##bit, b##bit) \
    FRAME fork##bit(unsigned path) { \
        if (path >> bit & 1) { c##bit(path); KEEP(1); } else { c##bit(path); KEEP(2); } \
    }
LEVELS(0, pair) LEVELS(1, fork0) LEVELS(2, fork1) LEVELS(3, fork2) LEVELS(4, fork3)
LEVELS(5, fork4) LEVELS(6, fork5) LEVELS(7, fork6) LEVELS(8, fork7) LEVELS(9, fork8)

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    use_cuda = !strcmp(arguments[1], "cuda");
    unsigned stacks = atoi(arguments[2]), seed = 1;
    long pairs = atol(arguments[3]);
    double started = now_ns();
    for (long done = 0; done < pairs; done++) fork9(rand_r(&seed) % stacks);
    printf("ns per pair: %f\n", (now_ns() - started) / pairs);
}
