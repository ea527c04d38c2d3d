/* Programs for the sampler to watch. */
#include "waiting.h"
#include <sys/syscall.h>
#include <time.h>

/* Unless this is zero, it is the time by which events are stamped. */
static _Atomic long long held_clock_ns;

int clock_gettime(clockid_t clock, struct timespec *time) {
    long long ns = held_clock_ns;
    if (clock != CLOCK_BOOTTIME || !ns) return syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}

static void launch(void) {
    OK(cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

/* What a program takes before the first reading counts as its context. */
static void wait_for_slow_nvml(void) {
    if (getenv("VRAMTRACE_SIM_AWKWARD")) rest(400);
}

/* Leaves something in every line of the ledger. */
static void every_line(void) {
    Handle stream, graph, executable, context, pool, physical, array;
    Pointer block;
    REPEAT(index, 9) PLAIN(MIB + 1), PLAIN(3 * MIB / 4);
    FREE(ALLOC(700 * MIB));
    ALLOC(100 * MIB);
    OK(cuMemPoolCreate(&pool, &(Properties){1, 0, ON_DEVICE, 0}));
    OK(cuMemAllocFromPoolAsync(&block, 5 * MIB, pool, NULL));
    OK(cuMemCreate(&physical, 20 * MIB, &(Properties){1, 0, ON_DEVICE, 0}, 0));
    OK(cuArrayCreate_v2(&array, &(Shape){1000, 1000, 0x20, 1}));
    OK(cuMemAllocManaged(&block, 50 * MIB, 1));
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture_v2(stream, 0));
    OK(cuMemAllocAsync(&block, 90 * MIB, stream));
    OK(cuMemFreeAsync(block, stream));
    OK(cuMemAllocAsync(&block, 10 * MIB, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
    REPEAT(kernel, 3) launch();
    OK(cuCtxCreate_v2(&context, 0, 0));
    checkpoint();
}

static void requests(void) {
    Handle pool;
    Pointer block;
    /* A destroyed pool cannot be asked, and must not end the readings. */
    OK(cuMemPoolCreate(&pool, &(Properties){1, 0, ON_DEVICE, 0}));
    OK(cuMemAllocFromPoolAsync(&block, 64 * MIB, pool, NULL));
    OK(cuMemPoolDestroy(pool));
    ALLOC(GIB);
    REPEAT(request, 60) {
        Pointer scratch = PLAIN(20 * MIB);
        launch();
        OK(cuMemFree_v2(scratch));
        rest(10);
    }
}

static void leaks(void) {
    ALLOC(GIB);
    REPEAT(request, 60) {
        FREE(ALLOC(50 * MIB));
        ALLOC(8 * MIB);
        rest(10);
        if (held_clock_ns) held_clock_ns += 10000000;
    }
}

/* Each request takes exactly 10 ms, however long the machine stalls. */
static void leaks_at_an_even_rate(void) {
    struct timespec now;
    OK(clock_gettime(CLOCK_BOOTTIME, &now));
    held_clock_ns = now.tv_sec * 1000000000ll + now.tv_nsec;
    leaks();
}

static void *churn(void *seed_argument) {
    unsigned seed = (uintptr_t)seed_argument;
    use_device(0);
    REPEAT(round, 2500) {
        Pointer plain = PLAIN((1 + rand_r(&seed) % 2000) * MIB), pooled = ALLOC((1 + rand_r(&seed) % 2000) * MIB);
        if (round % 4 == 0) usleep(500);
        OK(cuMemFree_v2(plain));
        FREE(pooled);
        OK(cuCtxSynchronize());
    }
    return NULL;
}

/* The card's total never stands still, so readings and events are always out of step. */
static void never_quiet(void) {
    pthread_t threads[3];
    REPEAT(index, 3) OK(pthread_create(&threads[index], NULL, churn, (void *)index));
    REPEAT(index, 3) OK(pthread_join(threads[index], NULL));
}

static void is_not_disturbed(void) {
    Handle stream, graph, pool;
    uint64_t value;
    unsigned flags;
    int is_active;
    FREE(ALLOC(GIB));
    OK(cuCtxSynchronize());
    OK(cuStreamCreate(&stream, 0));
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuStreamBeginCapture_v2(stream, 0));
    rest(150);
    OK(cuStreamEndCapture(stream, &graph));

    /* The same question from a thread in the default mode does break a capture. */
    OK(cuStreamBeginCapture_v2(stream, 0));
    EXPECT(900, cuMemPoolGetAttribute(pool, RESERVED_HIGH, &value));
    EXPECT(901, cuStreamEndCapture(stream, &graph));

    OK(cuMemPoolGetAttribute(pool, RESERVED_HIGH, &value));
    EXPECT(GIB, value);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    rest(50);
    OK(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    EXPECT(0, is_active);
}

int main(int count, char **arguments) {
    use_device(0);
    wait_for_slow_nvml();
    SCENARIO(every_line); SCENARIO(requests); SCENARIO(leaks); SCENARIO(leaks_at_an_even_rate);
    SCENARIO(never_quiet); SCENARIO(is_not_disturbed);
    return count;
}
