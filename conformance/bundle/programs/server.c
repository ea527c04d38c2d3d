/* Serves requests that each take a temporary and make a result. harness/workload.py says how it talks to its check.
   cc builds it on the driver API, and nvcc on the CUDA runtime. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OK(call) \
    do { \
        int code_ = (call); \
        if (code_) { \
            fprintf(stderr, "%s gave error %d\n", #call, code_); \
            exit(1); \
        } \
    } while (0)

#ifdef __CUDACC__
#include "runtime_api.h"
#else
#include "driver_api.h"
#endif

enum { CYCLES = 200, CYCLE_PAUSE_US = 10000, CAPTURE_US = 800000, TIMING_MS = 400, LAYERS = 4 };
enum { WEIGHTS_BYTES = 64 << 20, TEMPORARY_BYTES = 6 << 20, RESULT_BYTES = 2 << 20 };

static int leaks;
static Block weights;
static Graph graph;
static double capture_unix_s[2];
static long long allocations, live_bytes, peak_bytes;

static void count(long long change_bytes) {
    allocations += change_bytes > 0;
    live_bytes += change_bytes;
    if (live_bytes > peak_bytes) peak_bytes = live_bytes;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void forward(void) {
    Block temporary;
    OK(ALLOCATE_ON_STREAM(&temporary, TEMPORARY_BYTES));
    for (int layer = 0; layer < LAYERS; layer++) launch(temporary);
    OK(FREE_ON_STREAM(temporary));
}

static void capture(void) {
    begin_capture();
    forward();
    /* The capture stays open until the sampler must have run. */
    capture_unix_s[0] = seconds(CLOCK_REALTIME);
    usleep(CAPTURE_US);
    capture_unix_s[1] = seconds(CLOCK_REALTIME);
    graph = end_capture();
}

static void request(void) {
    if (graph) replay(graph);
    else forward();
    count(TEMPORARY_BYTES);
    count(-TEMPORARY_BYTES);

    Block result;
    OK(ALLOCATE(&result, RESULT_BYTES)); /* site: leak */
    count(RESULT_BYTES);
    launch(result);
    synchronise();
    if (leaks) return;
    OK(FREE(result));
    count(-RESULT_BYTES);
}

static void allocate_and_free(void) {
    Block block;
    OK(ALLOCATE_ON_STREAM(&block, 1024));
    OK(FREE_ON_STREAM(block));
}

static void launch_once(void) {
    launch(weights);
}

/* The mean, because a median would hide the stalls that sampling causes. */
static double mean_ns(void (*work)(void)) {
    for (int warm_up = 0; warm_up < 20; warm_up++) work();
    long calls = 0;
    double started = seconds(CLOCK_MONOTONIC);
    while (seconds(CLOCK_MONOTONIC) - started < TIMING_MS / 1e3) {
        for (int batch = 0; batch < 50; batch++, calls++) work();
    }
    synchronise();
    return (seconds(CLOCK_MONOTONIC) - started) * 1e9 / calls;
}

static void print_times(void) {
    double cycle_ns = mean_ns(request), pair_ns = mean_ns(allocate_and_free), launch_ns = mean_ns(launch_once);
    printf("{\"pid\": %d, \"times_ns\": {\"cycle\": %f, \"allocation and free\": %f, \"launch\": %f}}\n", getpid(),
           cycle_ns, pair_ns, launch_ns);
}

static void print_account(void) {
    printf("{\"pid\": %d, \"version\": \"%s\", \"leaked_bytes\": %lld, ", getpid(), API_NAME, live_bytes - WEIGHTS_BYTES);
    printf("\"figures\": {\"driver\": {\"allocations\": %lld, \"peak_bytes\": %lld, \"live_bytes\": %lld}}, ",
           allocations, peak_bytes, live_bytes);
    printf("\"capture_unix_s\": [%f, %f]}\n", capture_unix_s[0], capture_unix_s[1]);
}

static int has_word(char **words, const char *word) {
    while (*words && strcmp(*words, word)) words++;
    return *words != NULL;
}

int main(int argument_count, char **arguments) {
    char **words = arguments + (argument_count > 0);
    leaks = has_word(words, "leak");
    start();
    OK(ALLOCATE(&weights, WEIGHTS_BYTES));
    count(WEIGHTS_BYTES);
    /* The kernel loads at its first launch, which should not be during a capture. */
    launch(weights);
    synchronise();
    if (has_word(words, "graph")) capture();

    if (has_word(words, "time")) {
        print_times();
    } else {
        for (int cycle = 0; cycle < CYCLES; cycle++) {
            request();
            /* Gives the sampler time for its readings, however fast the card is. */
            usleep(CYCLE_PAUSE_US);
        }
        print_account();
    }
    fflush(stdout);
    getchar();
    return 0;
}
