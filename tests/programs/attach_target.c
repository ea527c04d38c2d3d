/* A server to attach to. It has leaked for a while by the time that it says that it is ready, and then does what
   each line of its standard input says. It calls the driver only through pointers that it took at its start. */
#include "driver.h"
#include <time.h>

enum { CACHED = 600, PAGES = 512, LARGE = 8 };

static __typeof__(&cuMemAllocAsync) volatile allocate = cuMemAllocAsync;
static __typeof__(&cuMemFreeAsync) volatile release = cuMemFreeAsync;
static Pointer weights, cache[CACHED], large[LARGE];

static __attribute__((noinline)) Pointer temporary(size_t size) {
    Pointer block;
    OK(allocate(&block, size, NULL)); /* site: temporary */
    return block;
}

static void compute(void) {
    for (int layer = 0; layer < 16; layer++) OK(release(temporary(8 * MIB), NULL));
    usleep(500);
}

static __attribute__((noinline)) void leak(void) {
    Pointer block;
    OK(allocate(&block, MIB, NULL)); /* site: leak */
}

static __attribute__((noinline)) void replace_oldest(void) {
    static int next;
    Pointer *entry = &cache[next++ % CACHED];
    if (*entry) OK(release(*entry, NULL));
    OK(allocate(entry, MIB, NULL)); /* site: cache */
}

/* Keeps its bytes level by evicting one large earlier block for each 64 small new ones. */
static void keep_to_budget(void) {
    static int count;
    if (count % 64 == 32) OK(release(large[count / 64], NULL));
    count++;
    leak();
}

/* A ring of pages, which are unmapped sixteen at a time. */
static void replace_page(void) {
    static Pointer ring;
    static int count;
    if (!ring) OK(cuMemAddressReserve(&ring, PAGES * 2 * MIB, 0, 0, 0));
    Pointer page = ring + count % PAGES * 2 * MIB;
    if (count >= PAGES && count % 16 == 0) OK(cuMemUnmap(page, 32 * MIB));
    Handle handle;
    OK(cuMemCreate(&handle, 2 * MIB, &(Properties){1, 0, 1, 0}, 0)); /* site: page */
    OK(cuMemMap(page, 2 * MIB, 0, handle, 0));
    OK(cuMemRelease(handle));
    count++;
}

/* The word through which an entry point of the simulator calls. Under `record` there is a hook in its place. */
static void **dispatch_slot(void *entry_point) {
    unsigned char *call = memmem(entry_point, 64, "\xff\x15", 2);
    static void *none;
    int distance;
    if (!call || memcmp(entry_point, "\x81\x3d", 2)) return &none;
    memcpy(&distance, call + 2, sizeof distance);
    return (void **)(call + 6 + distance);
}

static int (*driver_free)(Pointer);
static int free_of_another_tool(Pointer block) { return driver_free(block); }

static double pair_ns(void) {
    double best = 1e9;
    for (int round = 0; round < 30; round++) {
        struct timespec before, after;
        clock_gettime(CLOCK_MONOTONIC, &before);
        for (int pair = 0; pair < 5000; pair++) OK(release(temporary(512), NULL));
        clock_gettime(CLOCK_MONOTONIC, &after);
        double each = ((after.tv_sec - before.tv_sec) * 1e9 + after.tv_nsec - before.tv_nsec) / 5000;
        best = each < best ? each : best;
    }
    return best;
}

static void sleep_in_handler(int signal) {
    printf("ready\n");
    read(0, &signal, 1);
}

static volatile int has_stalled;

static void stall(int signal) {
    printf("done\n");
    has_stalled = 1 + sleep(2);
}

/* Answers from a handler that keeps its thread, most likely inside a call, for a while. */
static void stall_in_a_call(void) {
    signal(SIGALRM, stall), ualarm(10000, 0);
    while (!has_stalled) OK(release(temporary(512), NULL));
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IONBF, 0);
    setvbuf(stdin, NULL, _IONBF, 0);
    use_device(0);
    OK(cuMemAlloc_v2(&weights, 1024 * MIB));
    for (int request = 0; request < CACHED; request++) leak(), replace_oldest();
    void **slot = dispatch_slot(cuMemFree_v2);
    driver_free = *slot;
    if (count > 1) {
        signal(SIGUSR1, sleep_in_handler);
        return raise(SIGUSR1);
    }
    printf("ready\n");
    for (char line[64]; fgets(line, sizeof line, stdin); printf("done\n")) {
        int times = atoi(strchr(line, ' ') ?: "0");
        if (!strncmp(line, "leak", 4)) while (times--) compute(), leak();
        if (!strncmp(line, "serve", 5)) while (times--) compute();
        if (!strncmp(line, "cache", 5)) while (times--) compute(), replace_oldest();
        if (!strncmp(line, "churn", 5)) while (times--) OK(release(temporary(512 + 256 * (rand() % 4096)), NULL));
        if (!strncmp(line, "unload", 6)) OK(cuMemFree_v2(weights));
        if (!strncmp(line, "evict", 5)) for (int entry = 0; entry < CACHED; entry++) OK(release(cache[entry], NULL));
        if (!strncmp(line, "fill", 4)) for (int entry = 0; entry < LARGE; entry++) large[entry] = temporary(64 * MIB);
        if (!strncmp(line, "budget", 6)) while (times--) compute(), keep_to_budget();
        if (!strncmp(line, "outrun", 6)) while (times--) compute(), leak(), times % 4 || release(cache[times / 4], NULL);
        if (!strncmp(line, "both", 4)) while (times--) replace_oldest(), leak();
        if (!strncmp(line, "pages", 5)) while (times--) compute(), replace_page();
        if (!strncmp(line, "stall", 5)) stall_in_a_call();
        if (!strncmp(line, "slot", 4)) printf("%s ", *slot == driver_free ? "driver" : *slot == free_of_another_tool ? "tool" : "hook");
        if (!strncmp(line, "steal", 5)) *slot = free_of_another_tool;
        if (!strncmp(line, "time", 4)) printf("%.1f ", pair_ns());
        if (!strncmp(line, "exec", 4)) execlp("true", "true", NULL);
        if (!strncmp(line, "close", 5)) closefrom(3), fopen("own.txt", "w");
        if (!strncmp(line, "fork", 4)) {
            int status;
            if (!fork()) exit(*slot != driver_free);
            wait(&status);
            printf("%d ", status);
        }
    }
}
