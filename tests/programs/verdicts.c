/* Usage: verdicts SCENARIO SEED
   Programs whose leaks are known: each leaking line is marked with its scenario's name. The seed
   varies their sizes, lengths and timing. crates/analysis/tests/verdicts has these and many more as
   synthetic events. */
#include "driver.h"

enum { MAX_KEPT = 1 << 16 };

static unsigned seed;
static long requests, pause_us, layers;
static size_t unit;
static Pointer kept[MAX_KEPT];
static long kept_count;

static long between(long low, long high) {
    return low + rand_r(&seed) % (high - low + 1);
}

static void keep(Pointer block) {
    kept[kept_count++] = block;
}

__attribute__((noinline)) static void drop_kept(void) {
    while (kept_count) FREE(kept[--kept_count]); /* site: holder */
}

static void load_weights(void) {
    keep(ALLOC(200 * unit));
    REPEAT(layer, layers) {
        keep(ALLOC(40 * unit));
        keep(ALLOC(unit / 8));
    }
}

/* One request's ordinary traffic. */
static void work(void) {
    Pointer hidden = ALLOC(between(1, 30) * unit);
    REPEAT(layer, between(2, 6)) FREE(ALLOC(between(1, 50) * unit));
    FREE(hidden);
    if (pause_us) usleep(between(0, pause_us));
}

#define SERVE(request) REPEAT(request, requests) for (int once = (work(), 1); once; once = 0)

/* Leaks. */

static void map_dropped_at_exit(void) {
    load_weights();
    SERVE(request) keep(ALLOC(between(1, 9) * unit)); /* site: map_dropped_at_exit */
}

static void rare_error_path(void) {
    load_weights();
    requests = between(1500, 3000), pause_us /= 10;
    SERVE(request) {
        Pointer reply = ALLOC(2 * unit); /* site: rare_error_path */
        if (between(1, 100) > 1) FREE(reply); /* site: sibling */
    }
}

static void slow_under_noise(void) {
    Pointer in_flight[8] = {0};
    load_weights();
    requests *= 5, pause_us /= 5;
    SERVE(request) {
        long slot = between(0, 7);
        FREE(in_flight[slot]);
        in_flight[slot] = ALLOC(between(100, 4000) * MIB);
        if (request % 7 == 0) ALLOC(256); /* site: slow_under_noise */
    }
    REPEAT(slot, 8) FREE(in_flight[slot]);
}

static void killed(void) {
    load_weights();
    SERVE(request) keep(ALLOC(unit)); /* site: killed */
    usleep(100000);
    raise(SIGKILL);
}

/* Not leaks. */

/* Some keys are far more popular than others, so some entries are never evicted. */
static void lru_cache(void) {
    struct { long key, used; Pointer block; } cache[64] = {0};
    long capacity = between(16, 64);
    load_weights();
    requests *= 6, pause_us /= 6;
    SERVE(request) {
        long key = 1 + between(0, 30) * between(0, 30), slot = 0;
        REPEAT(other, capacity) {
            if (cache[slot].key != key && (cache[other].key == key || cache[other].used < cache[slot].used)) slot = other;
        }
        if (cache[slot].key != key) {
            FREE(cache[slot].block);
            cache[slot].block = ALLOC((1 + key % 7) * unit); /* site: plateau */
        }
        cache[slot].key = key, cache[slot].used = request + 1;
    }
}

static void workspace_doubles_then_settles(void) {
    Pointer workspace = 0;
    size_t size = 0;
    long settled = requests * between(10, 60) / 100, doublings = between(4, 11);
    load_weights();
    SERVE(request) {
        size_t needed = 64 * KIB << (request < settled ? doublings * request / settled : doublings);
        if (needed <= size) continue;
        FREE(workspace);
        workspace = ALLOC(size = needed); /* site: one-off */
    }
}

static void sessions_of_any_length(void) {
    Pointer sessions[50] = {0};
    long count = between(5, 50);
    load_weights();
    requests *= 4, pause_us /= 4;
    SERVE(request) {
        long slot = between(0, count - 1);
        FREE(sessions[slot]);
        sessions[slot] = ALLOC(between(1, 40) * unit);
    }
}

/* Too short to tell. */

static void three_requests(void) {
    load_weights();
    requests = 3;
    SERVE(request) ALLOC(unit); /* site: inconclusive */
}

static int run(char **arguments) {
    SCENARIO(map_dropped_at_exit); SCENARIO(rare_error_path); SCENARIO(slow_under_noise); SCENARIO(killed);
    SCENARIO(lru_cache); SCENARIO(workspace_doubles_then_settles); SCENARIO(sessions_of_any_length);
    SCENARIO(three_requests);
    return 1;
}

int main(int count, char **arguments) {
    seed = atoi(arguments[count - 1]) * 2654435761u;
    requests = between(60, 400);
    layers = between(4, 32);
    unit = between(16, 2048) * KIB;
    pause_us = between(0, 2) * 100;
    use_device(0);
    int unknown = run(arguments);
    drop_kept();
    return unknown;
}
