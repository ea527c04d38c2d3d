/* Programs with very many blocks or stacks. The second argument says how many. */
#include "driver.h"
#include <sys/resource.h>
#include <time.h>

static long many;
static Pointer *blocks;

static void fill(void) {
    blocks = calloc(many, sizeof *blocks);
    REPEAT(block, many) blocks[block] = PLAIN(256 << rand() % 4); /* site: fill */
}

static void replace_one(void) {
    Pointer *block = &blocks[rand() % many];
    OK(cuMemFree_v2(*block));
    *block = PLAIN(1 + rand() % 2000);
}

/* After the recorder's own exit handlers, and so after its last checkpoint. */
static void print_most_kib(int status, void *unused) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
}

static void holds(void) {
    on_exit(print_most_kib, NULL);
    fill();
    REPEAT(turn, many) replace_one();
}

static void ends_its_context(void) {
    fill();
    OK(cuCtxDestroy_v2((Handle)0x1000));
}

static void *replace_one_here(void *unused) {
    return replace_one(), unused;
}

static void shares_them(void) {
    pthread_t thread;
    fill();
    OK(pthread_create(&thread, NULL, replace_one_here, NULL));
    OK(pthread_join(thread, NULL));
}

/* The child has the recorder's queue, and nobody to empty it. Prints how often it slept. */
static void forks_without_handlers(void) {
    struct rusage usage;
    int status;
    PLAIN(1);
    if (_Fork() == 0) fill(), _exit(0);
    wait4(-1, &status, 0, &usage);
    OK(status);
    printf("%ld\n", usage.ru_nvcsw);
}

static double others_cpu_ms(void) {
    struct timespec own, all;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
    return (all.tv_sec - own.tv_sec) * 1e3 + (all.tv_nsec - own.tv_nsec) / 1e6;
}

/* Prints the most work that the recorder's threads did during a few calls, which a busy machine does not raise. */
static void works_beside_them(void) {
    double most = 0;
    fill();
    REPEAT(round, 20000) {
        double before = others_cpu_ms();
        REPEAT(pair, 100) OK(cuMemFree_v2(PLAIN(1 + rand() % (64 * MIB))));
        double meanwhile = others_cpu_ms() - before;
        if (meanwhile > most) most = meanwhile;
    }
    printf("%f\n", most);
}

#ifdef ON_SIMULATOR
int cuEventDestroy_v2(Handle);

static void frees_most(void) {
    Handle events[100];
    use_device(0);
    fill();
    REPEAT(event, 100) OK(cuEventCreate(&events[event], 0));
    REPEAT(turn, many) replace_one();
    REPEAT(event, 99) OK(cuEventDestroy_v2(events[event]));
    REPEAT(block, many - 10) OK(cuMemFree_v2(blocks[block]));
}

__attribute__((noinline)) static void descend(long path, int depth) {
    if (depth == 0) {
        PLAIN(512);
    } else if (path & 1) {
        descend(path >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        descend(path >> 1, depth - 1);
        __asm__ volatile("nop; nop");
    }
}

static void branches(void) {
    use_device(0);
    REPEAT(path, many) descend(path, 16);
}
#endif

int main(int count, char **arguments) {
    many = atol(arguments[2]);
    SCENARIO(holds);
    SCENARIO(ends_its_context);
    SCENARIO(shares_them);
    SCENARIO(forks_without_handlers);
    SCENARIO(works_beside_them);
#ifdef ON_SIMULATOR
    SCENARIO(frees_most);
    SCENARIO(branches);
#endif
    return 2;
}
