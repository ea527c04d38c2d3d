/* Usage: stress SEED. Mixes threads, forks, signals, failing allocations and a failing disk, and ends in one of
   many ways. What it prints and how it ends depend on the seed alone, and not on how its threads are scheduled.

   With FRUGAL it is for frugal_driver.c, and runs out of host memory too, which the simulator would not survive. */
#include "waiting.h"
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum { MAX_THREADS = 12, SHELVES = 16 };
enum { SOUND, TOO_LARGE, FULL, BROKEN, SHORT_WRITES, SLOW, DELETED, NO_DESCRIPTORS, DISK_FAULTS };
enum { AMPLE, TIGHT, EXHAUSTED, MEMORY_FAULTS };
enum { RETURNS, EXITS_IN_A_THREAD, EXITS_IN_A_HANDLER, SKIPS_HANDLERS, IS_KILLED, LOSES_ITS_THREADS, ENDINGS };

static struct {
    int threads, rounds, forks, signal_period, disk, memory, ending, ends_at_once, lasts;
} plan;
static unsigned seed;
static Handle context;
static _Atomic Pointer shelves[SHELVES];
static _Atomic unsigned long checksum;
static _Atomic int may_start, finished, may_stop, must_exit, disk_fault;
static __thread int is_own_thread;

static int below(unsigned *state, int limit) {
    return (rand_r(state) >> 4) % limit;
}

/* The recorder's threads write through this. */
ssize_t write(int file, const void *bytes, size_t size) {
    static _Atomic unsigned calls;
    int fault = is_own_thread || file <= 2 ? SOUND : disk_fault;
    if (fault == FULL && ++calls % 8 < 4) return errno = ENOSPC, -1;
    if (fault == BROKEN && ++calls > 1) return errno = EIO, -1;
    if (fault == SLOW) usleep(60000);
    return syscall(SYS_write, file, bytes, fault == SOUND || fault == SLOW ? size : (size + 1) / 2);
}

static void say(const char *what, unsigned long number) {
    char line[80];
    write(1, line, snprintf(line, sizeof line, "%s %lu\n", what, number));
}

static void say_goodbye(void) {
    write(1, "goodbye\n", 8);
}

static void on_signal(int number) {
    /* None of the recorder's threads may take the program's signal. */
    if (!is_own_thread) _exit(98);
    if (plan.ending == EXITS_IN_A_HANDLER && atomic_exchange(&must_exit, 0)) exit(plan.ending + 10);
}

/* Each `path` is another stack. */
__attribute__((noinline)) static int allocate(unsigned path, Pointer *block, size_t size) {
    static volatile int turns[2];
    int result;
#ifndef FRUGAL
    if (path == 0) return cuMemAllocAsync(block, size, NULL);
#endif
    if (path <= 1) return cuMemAlloc_v2(block, size);
    if (path % 2) result = allocate(path / 2, block, size), turns[0]++;
    else result = allocate(path / 2, block, size), turns[1]++;
    return result;
}

/* Returns what the program could tell of the calls. Blocks pass between threads by way of the shelves. */
static unsigned long use_the_driver(unsigned *state) {
    Pointer block = 0;
    size_t size = below(state, 1000) ? 1 + below(state, 9999) : 1000 * GIB;
    int marker = errno = 1 + below(state, 100);
    int result = allocate(below(state, 2) ? below(state, 512) : 0, &block, size);
#ifdef FRUGAL
    EXPECT(marker, errno);
#endif
    int shelf = below(state, SHELVES), is_kept = below(state, 4) == 0;
    if (!result && !is_kept && (block = atomic_exchange(&shelves[shelf], block))) OK(cuMemFree_v2(block));
    return result * 1000 + marker;
}

static unsigned long run_a_child(unsigned *state) {
    int calls = below(state, 3) * 50, runs_handlers = below(state, 2), status;
    pid_t child = fork();
    if (child == 0) {
        unsigned long sum = 0;
        disk_fault = SOUND;
        REPEAT(call, calls) sum += use_the_driver(state);
        (runs_handlers ? exit : _exit)(sum % 64);
    }
    while (waitpid(child, &status, 0) != child) EXPECT(EINTR, errno);
    return status;
}

static void use_the_heap(unsigned *state) {
    void *volatile block = malloc(2000 + below(state, 50000));
    free(block);
}

static void *work(void *argument) {
    unsigned index = (uintptr_t)argument, state = seed * MAX_THREADS + index;
    unsigned long sum = 0;
    sigset_t none;
    is_own_thread = 1;
    sigemptyset(&none), pthread_sigmask(SIG_SETMASK, &none, NULL);
#ifndef FRUGAL
    OK(cuCtxSetCurrent(context));
#endif
    while (!may_start) usleep(200);
    REPEAT(round, plan.rounds) {
        sum = sum * 31 + use_the_driver(&state);
        if (below(&state, plan.rounds * plan.threads) < plan.forks) sum += run_a_child(&state);
        use_the_heap(&state);
    }
    checksum += sum, finished++;
    /* The program ends in the middle of this. */
    while (!may_stop) {
        if (index == 0 && plan.ending == EXITS_IN_A_THREAD && atomic_exchange(&must_exit, 0)) exit(plan.ending + 10);
        use_the_driver(&state), use_the_heap(&state);
        if (below(&state, 50) == 0) usleep(100);
    }
    return NULL;
}

static void set_limit(int resource, rlim_t limit) {
    OK(setrlimit(resource, &(struct rlimit){limit, limit}));
}

static void limit_memory(unsigned *state) {
    long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    EXPECT(1, fscanf(sizes, "%ld", &pages));
    fclose(sizes);
    set_limit(RLIMIT_AS, pages * getpagesize() + below(state, 24) * MIB);
    for (size_t size = GIB; plan.memory == EXHAUSTED && size >= 4 * KIB; size /= 2) {
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    }
}

static void break_the_disk(unsigned *state) {
    if (plan.disk == TOO_LARGE) set_limit(RLIMIT_FSIZE, 8 * KIB + below(state, 40000));
    else if (plan.disk == DELETED) unlink("run.vram");
    else if (plan.disk == NO_DESCRIPTORS) set_limit(RLIMIT_NOFILE, 3);
    else disk_fault = plan.disk;
}

static void make_plan(unsigned *state) {
    plan.threads = 1 + below(state, MAX_THREADS);
    plan.ends_at_once = below(state, 6) == 0;
    plan.rounds = plan.ends_at_once ? 0 : 1 + below(state, 30000) / plan.threads;
    plan.forks = below(state, 5);
    plan.signal_period = 200 + below(state, 3000);
    plan.disk = plan.ends_at_once ? SOUND : below(state, DISK_FAULTS);
    plan.ending = below(state, ENDINGS + 2);
    plan.ending = plan.ending < ENDINGS ? plan.ending : EXITS_IN_A_HANDLER;
    plan.lasts = below(state, plan.ends_at_once ? 4000 : 50000);
#ifdef FRUGAL
    plan.memory = plan.ends_at_once ? AMPLE : below(state, MEMORY_FAULTS);
#endif
    /* To end a thread, libc loads a library. */
    if (plan.ending == LOSES_ITS_THREADS && (plan.memory != AMPLE || plan.disk == NO_DESCRIPTORS)) plan.ending = RETURNS;
    dprintf(2, "threads %d, rounds %d, forks %d, disk %d%s, memory %d, ending %d\n", plan.threads, plan.rounds, plan.forks,
            plan.disk, plan.disk == DELETED ? " (file deleted)" : "", plan.memory, plan.ending);
}

int main(int count, char **arguments) {
    unsigned state = (seed = atol(arguments[1])) * 2654435761u;
    pthread_t thread;
    sigset_t timer;
    is_own_thread = 1;
    make_plan(&state);
    atexit(say_goodbye);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigemptyset(&timer), sigaddset(&timer, SIGALRM), pthread_sigmask(SIG_BLOCK, &timer, NULL);
#ifndef FRUGAL
    context = use_device(0);
#endif
    /* Otherwise the program may end while the recorder is still starting. */
    if (!plan.ends_at_once) {
        PLAIN(1);
        if (getenv("IS_RECORDED")) UNTIL(size_of("run.vram") > 0);
    }
    REPEAT(index, plan.threads) OK(pthread_create(&thread, NULL, work, (void *)index));
    struct timeval period = {0, plan.signal_period};
    OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
    if (plan.memory != AMPLE) limit_memory(&state);
    break_the_disk(&state);

    may_start = 1;
    while (finished < plan.threads) usleep(200);
    say("checksum", checksum);
    usleep(plan.lasts);
    if (plan.ending == RETURNS) return 10;
    if (plan.ending == SKIPS_HANDLERS) _exit(13);
    if (plan.ending == IS_KILLED) kill(getpid(), SIGTERM);
    if (plan.ending == LOSES_ITS_THREADS) may_stop = 1, pthread_exit(NULL);
    for (must_exit = plan.ending != IS_KILLED;;) pause();
}
