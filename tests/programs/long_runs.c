/* Programs to record under a cap. Link with -rdynamic, so that the recorder reads this clock. */
#include "waiting.h"
#include <glob.h>
#include <math.h>
#include <sys/syscall.h>
#include <time.h>

#define SECOND 1000000000ll
#define HOUR (3600 * SECOND)

static _Atomic long long skipped_ns;

/* Events are timed by CLOCK_BOOTTIME and waits by CLOCK_MONOTONIC, so only the first is moved on. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    long long ns = time->tv_sec * SECOND + time->tv_nsec + (clock == CLOCK_BOOTTIME ? skipped_ns : 0);
    *time = (struct timespec){ns / SECOND, ns % SECOND};
    return result;
}

static void churn(int blocks) {
    REPEAT(block, blocks) {
        Pointer scores = ALLOC(1 + rand() % (64 * MIB));
        FREE(scores);
    }
}

/* Traffic swings tenfold, with bursts, and 200 MB leak each hour. */
static void eight_hours(void) {
    use_device(0);
    ALLOC(14 * GIB);
    Pointer refused, spike = ALLOC(30 * GIB); /* site: spike */
    EXPECT(OUT_OF_MEMORY, cuMemAllocAsync(&refused, 50 * GIB, NULL)); /* site: refused */
    FREE(spike);
    OK(cuCtxSynchronize());
    for (long long leaked = 0, request = 0; skipped_ns < 8 * HOUR; request++) {
        Pointer kv_cache = ALLOC((1 + rand() % 200) * MIB);
        churn(rand() % 40);
        for (; leaked < skipped_ns * (200e6 / HOUR); leaked += 250000) ALLOC(250000); /* site: leak */
        FREE(kv_cache);
        OK(cuCtxSynchronize());
        double per_second = (0.55 + 0.45 * sin(skipped_ns * 2.5 / HOUR)) * (request % 1000 < 100 ? 5 : 1);
        skipped_ns += (long long)(SECOND / per_second);
        /* The sampler takes its readings by the real clock. */
        if (request % 8 == 0) rest(1);
    }
    checkpoint();
}

static void for_ever(void) {
    use_device(0);
    ALLOC(GIB); /* site: weights */
    churn(1);
    checkpoint();
    for (;;) churn(1);
}

static void for_a_while(void) {
    use_device(0);
    ALLOC(GIB);
    churn(150000);
}

static void on_cue(void) {
    use_device(0);
    ALLOC(GIB);
    checkpoint();
    churn(200000);
}

static void at_length(void) {
    use_device(0);
    ALLOC(GIB);
    churn(3000000);
}

/* Each would fill a cap of 2 MiB by itself. */
static void two_ranks(void) {
    int status;
    pid_t child = fork();
    use_device(0);
    ALLOC(GIB);
    /* The cap is shared only once each has a file for the other to notice. */
    glob_t files;
    UNTIL(glob("run.*.vram", 0, NULL, &files) == 0);
    churn(300000);
    if (child) EXPECT(1, waitpid(child, &status, 0) == child && status == 0);
}

static void too_many_blocks(void) {
    use_device(0);
    REPEAT(block, 200000) ALLOC(1 + rand() % 100000);
}

static void troubles(void) {
    use_device(0);
    Pointer refused;
    REPEAT(attempt, 20) EXPECT(OUT_OF_MEMORY, cuMemAllocAsync(&refused, 500 * GIB, NULL)); /* site: trouble */
    Pointer spike = ALLOC(11 * GIB);
    FREE(spike);
    checkpoint();
}

static void aborts(void) {
    use_device(0);
    Pointer refused;
    if (cuMemAllocAsync(&refused, 500 * GIB, NULL)) abort();
}

int main(int count, char **arguments) {
    SCENARIO(eight_hours);
    SCENARIO(for_ever);
    SCENARIO(for_a_while);
    SCENARIO(on_cue);
    SCENARIO(at_length);
    SCENARIO(two_ranks);
    SCENARIO(too_many_blocks);
    SCENARIO(troubles);
    SCENARIO(aborts);
    return 2;
}
