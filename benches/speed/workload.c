/* Usage: workload cuda|heap|timed STACKS PAIRS THREADS
   Each thread allocates and frees under 40 frames, on STACKS different stacks in random order. It prints
   the nanoseconds that a pair took, by the clock and in the thread's own CPU time. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int cuMemAlloc_v2(unsigned long long *, size_t);
int cuMemFree_v2(unsigned long long);

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FRAME __attribute__((noinline, noclone)) static void

#define BUCKET_NS 10
#define BUCKETS 100000

static enum { CUDA, HEAP, TIMED, TRACE } kind;
static void (*trace)(void);
static unsigned stacks;
static long pairs, calls_by_time[BUCKETS];

static double now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

#define TIME(call) ({ \
    double before = now_ns(CLOCK_MONOTONIC); \
    call; \
    long bucket = (now_ns(CLOCK_MONOTONIC) - before) / BUCKET_NS; \
    calls_by_time[bucket < BUCKETS ? bucket : BUCKETS - 1]++; \
})

FRAME pair(unsigned path) {
    unsigned long long block;
    if (kind == CUDA) {
        cuMemAlloc_v2(&block, 64 + path);
        cuMemFree_v2(block);
    } else if (kind == HEAP) {
        void *heap = malloc(64 + path);
        KEEP(heap);
        free(heap);
    } else if (kind == TIMED) {
        TIME(cuMemAlloc_v2(&block, 64 + path));
        TIME(cuMemFree_v2(block));
    } else {
        trace();
        trace();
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

/* The bits above the path keep the threads' blocks apart. */
static void *work(void *number) {
    unsigned seed = 1 + (long)number;
    double started = now_ns(CLOCK_MONOTONIC), cpu = now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (long done = 0; done < pairs; done++) fork9(rand_r(&seed) % stacks | (long)number << 10);
    if (kind == TRACE) return NULL;
    printf("clock: %f\ncpu: %f\n", (now_ns(CLOCK_MONOTONIC) - started) / pairs, (now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu) / pairs);
    return NULL;
}

/* For a caller that brings an unwinder of its own. */
void trace_pairs(void (*unwind)(void), unsigned stack_count, long pair_count) {
    kind = TRACE, trace = unwind, stacks = stack_count, pairs = pair_count;
    work(NULL);
}

int main(int count, char **arguments) {
    if (count != 5) return 2;
    kind = !strcmp(arguments[1], "cuda") ? CUDA : !strcmp(arguments[1], "heap") ? HEAP : TIMED;
    stacks = atoi(arguments[2]), pairs = atol(arguments[3]);
    pthread_t second;
    int has_second = atoi(arguments[4]) > 1 && !pthread_create(&second, NULL, work, (void *)1);
    work(NULL);
    if (has_second) pthread_join(second, NULL);
    long bucket = 0;
    for (long calls = 0; kind == TIMED && (calls += calls_by_time[bucket]) < 2 * pairs * 0.999;) bucket++;
    printf("p999: %ld\n", (bucket + 1) * BUCKET_NS);
}
