/* Usage: workload cuda|heap|timed even|mixed|ragged PAIRS THREADS
   Each thread allocates and frees on 1,024 different stacks, in random order. They have 36 frames, of the
   same sizes on every stack (even) or of different ones (mixed), or else 26 to 66 of different sizes (ragged).
   It prints the nanoseconds that a pair took, by the clock and in the thread's own CPU time, and what
   the process's other threads spent on it. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int cuMemAlloc_v2(unsigned long long *, size_t);
int cuMemFree_v2(unsigned long long);

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FRAME __attribute__((noinline, noclone)) static void

#define STACKS 1024
#define BUCKET_NS 10
#define BUCKETS 100000

static enum { CUDA, HEAP, TIMED, TRACE } kind;
static void (*trace)(void);
static void (*outermost)(unsigned);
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

#define LINK(name, next, bytes) FRAME name(unsigned path) { char locals[bytes]; KEEP(locals); next(path); KEEP(path); }
/* One bit of the path chooses a branch. Both lead to the next level. */
#define FORK(name, bit, left, right) \
    FRAME name(unsigned path) { if (path >> bit & 1) { left(path); KEEP(1); } else { right(path); KEEP(2); } }
#define EVEN(bit, next) \
    LINK(ea##bit, next, 16) LINK(eb##bit, ea##bit, 16) FORK(even##bit, bit, eb##bit, eb##bit)
#define MIXED(bit, next) \
    LINK(ma##bit, next, 16 + bit % 3 * 32) LINK(mb##bit, ma##bit, 96 + bit % 2 * 48) \
    LINK(mc##bit, next, 80 + bit % 4 * 16) LINK(md##bit, mc##bit, 32 + bit % 5 * 32) FORK(mixed##bit, bit, mb##bit, md##bit)
#define RAGGED(bit, next) \
    LINK(ra##bit, next, 16 + bit % 3 * 32) LINK(rb##bit, next, 96) LINK(rc##bit, rb##bit, 48 + bit % 4 * 16) \
    LINK(rd##bit, rc##bit, 400) LINK(re##bit, rd##bit, 16) LINK(rf##bit, re##bit, 32 + bit % 5 * 32) \
    FORK(ragged##bit, bit, ra##bit, rf##bit)
#define LEVELS(LEVEL, name) \
    LEVEL(0, pair) LEVEL(1, name##0) LEVEL(2, name##1) LEVEL(3, name##2) LEVEL(4, name##3) \
    LEVEL(5, name##4) LEVEL(6, name##5) LEVEL(7, name##6) LEVEL(8, name##7) LEVEL(9, name##8)
LEVELS(EVEN, even) LEVELS(MIXED, mixed) LEVELS(RAGGED, ragged)

/* The bits above the path keep the threads' blocks apart. */
static void *work(void *number) {
    unsigned seed = 1 + (long)number;
    double started = now_ns(CLOCK_MONOTONIC), cpu = now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (long done = 0; done < pairs; done++) outermost(rand_r(&seed) % STACKS | (long)number << 10);
    if (kind == TRACE) return NULL;
    printf("clock: %f\ncpu: %f\n", (now_ns(CLOCK_MONOTONIC) - started) / pairs, (now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu) / pairs);
    return NULL;
}

/* For a caller that brings an unwinder of its own. */
void trace_pairs(void (*unwind)(void), long pair_count) {
    kind = TRACE, trace = unwind, outermost = mixed9, pairs = pair_count;
    work(NULL);
}

int main(int count, char **arguments) {
    if (count != 5) return 2;
    kind = !strcmp(arguments[1], "cuda") ? CUDA : !strcmp(arguments[1], "heap") ? HEAP : TIMED;
    outermost = !strcmp(arguments[2], "even") ? even9 : !strcmp(arguments[2], "mixed") ? mixed9 : ragged9;
    pairs = atol(arguments[3]);
    pthread_t second;
    int has_second = atoi(arguments[4]) > 1 && !pthread_create(&second, NULL, work, (void *)1);
    work(NULL);
    if (has_second) pthread_join(second, NULL);
    printf("others: %f\n", (now_ns(CLOCK_PROCESS_CPUTIME_ID) - now_ns(CLOCK_THREAD_CPUTIME_ID)) / pairs);
    long bucket = 0;
    for (long calls = 0; kind == TIMED && (calls += calls_by_time[bucket]) < 2 * pairs * 0.999;) bucket++;
    printf("p999: %ld\n", (bucket + 1) * BUCKET_NS);
}
