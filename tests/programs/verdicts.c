/* Usage: verdicts SCENARIO SEED
   Programs whose leaks are known: each leaking line is marked with its scenario's name. The seed
   varies their sizes, lengths and timing. */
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

static void forgotten(void) {
    load_weights();
    SERVE(request) ALLOC(unit); /* site: forgotten */
}

static void nothing_but_the_leak(void) {
    REPEAT(request, requests) PLAIN(unit); /* site: nothing_but_the_leak */
}

static void map_dropped_at_exit(void) {
    load_weights();
    SERVE(request) keep(ALLOC(between(1, 9) * unit)); /* site: map_dropped_at_exit */
}

static void work_after_the_drop(void) {
    load_weights();
    SERVE(request) keep(ALLOC(unit)); /* site: work_after_the_drop */
    drop_kept();
    work();
}

static void rare_error_path(void) {
    load_weights();
    requests = between(1500, 3000), pause_us /= 10;
    SERVE(request) {
        Pointer reply = ALLOC(2 * unit); /* site: rare_error_path */
        if (between(1, 100) > 1) FREE(reply); /* site: sibling */
    }
}

static void starting_late(void) {
    long first = requests * between(55, 78) / 100;
    load_weights();
    SERVE(request) if (request >= first) keep(ALLOC(unit)); /* site: starting_late */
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

static void same_line_as_gigabytes(void) {
    Pointer in_flight[6] = {0};
    load_weights();
    requests *= 4, pause_us /= 4;
    SERVE(request) {
        int leaks = between(1, 10) == 1;
        Pointer block = ALLOC(leaks ? 4 * KIB : between(500, 4000) * MIB); /* site: same_line_as_gigabytes */
        if (!leaks) FREE(in_flight[request % 6]);
        if (!leaks) in_flight[request % 6] = block;
    }
    REPEAT(slot, 6) FREE(in_flight[slot]);
}

__attribute__((noinline)) static Pointer upload(size_t size) {
    return ALLOC(size); /* site: same_line_as_the_weights */
}

static void same_line_as_the_weights(void) {
    REPEAT(layer, layers) keep(upload(400 * unit));
    SERVE(request) upload(unit);
}

static void once_per_reload(void) {
    requests = between(5, 40);
    REPEAT(reload, between(5, 9)) {
        load_weights();
        ALLOC(16 * unit); /* site: once_per_reload */
        SERVE(request) {}
        drop_kept();
    }
}

static void whole_model_per_reload(void) {
    requests = between(20, 40);
    REPEAT(reload, between(5, 9)) {
        REPEAT(layer, layers) ALLOC(40 * unit); /* site: whole_model_per_reload */
        SERVE(request) {}
    }
}

static void regrown_history(void) {
    Pointer history = 0;
    load_weights();
    SERVE(request) {
        Pointer longer = ALLOC((request + 1) * unit); /* site: regrown_history */
        FREE(history);
        history = longer;
    }
    FREE(history);
}

static void two_together(void) {
    load_weights();
    SERVE(request) {
        keep(ALLOC(3 * unit)); /* site: two_together */
        keep(ALLOC(unit)); /* site: two_together */
    }
}

static void beside_a_cache(void) {
    Pointer cache[12] = {0};
    load_weights();
    SERVE(request) {
        FREE(cache[request % 12]);
        cache[request % 12] = ALLOC(100 * unit);
        ALLOC(unit / 4); /* site: beside_a_cache */
    }
}

static void in_bursts(void) {
    load_weights();
    requests /= 6;
    REPEAT(burst, 6) {
        SERVE(request) keep(ALLOC(unit)); /* site: in_bursts */
        usleep(between(1000, 30000));
    }
}

static void then_idle(void) {
    load_weights();
    SERVE(request) keep(ALLOC(unit)); /* site: then_idle */
    usleep(300000);
}

static void killed(void) {
    load_weights();
    SERVE(request) keep(ALLOC(unit)); /* site: killed */
    usleep(100000);
    raise(SIGKILL);
}

static void on_the_second_gpu(void) {
    load_weights();
    SERVE(request) {
        use_device(1);
        ALLOC(unit); /* site: on_the_second_gpu */
        use_device(0);
    }
}

static void queue_backs_up(void) {
    long served = 0;
    load_weights();
    long first = kept_count;
    requests *= between(1, 10), pause_us /= 10;
    SERVE(request) {
        REPEAT(arrival, 2) keep(ALLOC(unit)); /* site: queue_backs_up */
        FREE(kept[first + served]);
        kept[first + served++] = 0;
    }
}

static void fills_the_card_and_lives_on(void) {
    Pointer block;
    PLAIN(4);
    REPEAT(request, requests) {
        REPEAT(layer, 20) FREE(PLAIN(4));
        cuMemAllocAsync(&block, 150 * GIB / requests, NULL); /* site: fills_the_card_and_lives_on */
    }
}

/* Not leaks. */

static void steady(void) {
    load_weights();
    SERVE(request) {}
}

static void weights_never_freed(void) {
    steady();
    kept_count = 0;
}

static void slow_load(void) {
    REPEAT(layer, between(24, 80)) {
        Pointer staging = ALLOC(80 * unit);
        keep(ALLOC(40 * unit));
        FREE(staging);
        usleep(between(1000, 3000));
    }
    requests = between(4, 12);
    SERVE(request) {}
}

static void load_and_exit(void) {
    REPEAT(layer, between(24, 80)) {
        keep(ALLOC(40 * unit));
        keep(ALLOC(10 * unit));
        keep(ALLOC(90 * unit));
        keep(ALLOC(unit / 8));
    }
}

static void reloads_cleanly(void) {
    requests = between(5, 40);
    REPEAT(reload, between(2, 9)) {
        drop_kept();
        load_weights();
        SERVE(request) {}
    }
}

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

static void fifo_cache_that_fills_slowly(void) {
    long capacity = requests * between(20, 60) / 100;
    load_weights();
    Pointer *cache = calloc(capacity, sizeof *cache);
    SERVE(request) {
        FREE(cache[request % capacity]);
        cache[request % capacity] = ALLOC(unit);
    }
}

static void cache_by_shape(void) {
    char seen[40] = {0};
    long shapes = between(10, 40);
    load_weights();
    requests = shapes * between(8, 30), pause_us /= 4;
    SERVE(request) {
        long shape = between(0, shapes - 1);
        if (!seen[shape]) keep(ALLOC((shape + 1) * unit));
        seen[shape] = 1;
    }
}

static void kv_regrown_within_requests(void) {
    load_weights();
    REPEAT(request, between(4, 25)) {
        Pointer cache[4] = {0};
        REPEAT(token, between(20, 60)) {
            REPEAT(layer, 4) {
                Pointer longer = ALLOC((token + 1) * unit);
                FREE(cache[layer]);
                cache[layer] = longer;
            }
            work();
        }
        REPEAT(layer, 4) FREE(cache[layer]);
    }
}

static void kv_paged_within_requests(void) {
    Pointer pages[100];
    load_weights();
    REPEAT(request, between(3, 20)) {
        long length = between(30, 100);
        REPEAT(token, length) pages[token] = ALLOC(unit), work();
        REPEAT(token, length) FREE(pages[token]);
    }
}

static void last_request_is_the_longest(void) {
    Pointer pages[600];
    load_weights();
    long count = between(3, 8);
    REPEAT(request, count) {
        long length = request + 1 < count ? between(5, 20) : between(200, 600);
        REPEAT(token, length) pages[token] = ALLOC(unit), work();
        REPEAT(token, length) FREE(pages[token]);
    }
}

static void one_long_request(void) {
    Pointer cache[8] = {0};
    load_weights();
    SERVE(token) REPEAT(layer, 8) {
        Pointer longer = ALLOC((token + 10) * unit);
        FREE(cache[layer]);
        cache[layer] = longer;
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

static void workspace_for_the_largest_request(void) {
    Pointer workspace = 0;
    long size = 0;
    load_weights();
    SERVE(request) {
        long needed = between(1, 1000);
        if (needed <= size) continue;
        Pointer larger = ALLOC((size = needed) * unit);
        FREE(workspace);
        workspace = larger;
    }
}

static void bursts(void) {
    Pointer batch[200];
    load_weights();
    requests = between(5, 30);
    REPEAT(burst, between(4, 12)) {
        SERVE(request) {}
        long size = between(20, 200);
        REPEAT(item, size) batch[item] = ALLOC(between(1, 20) * unit);
        work();
        REPEAT(item, size) FREE(batch[item]);
    }
}

static void idle_pool(void) {
    load_weights();
    FREE(ALLOC(between(5, 30) * GIB));
    SERVE(request) {}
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

static void second_model_loaded_midway(void) {
    long when = requests * between(30, 80) / 100;
    load_weights();
    SERVE(request) if (request == when) load_weights();
}

static void results_gathered_at_the_end(void) {
    steady();
    REPEAT(result, between(2, 12)) keep(ALLOC(unit));
}

/* Too short to tell. */

static void three_requests(void) {
    load_weights();
    requests = 3;
    SERVE(request) ALLOC(unit); /* site: inconclusive */
}

static int run(char **arguments) {
    SCENARIO(forgotten); SCENARIO(nothing_but_the_leak); SCENARIO(map_dropped_at_exit); SCENARIO(work_after_the_drop);
    SCENARIO(rare_error_path); SCENARIO(starting_late); SCENARIO(slow_under_noise); SCENARIO(same_line_as_gigabytes);
    SCENARIO(same_line_as_the_weights); SCENARIO(once_per_reload); SCENARIO(whole_model_per_reload);
    SCENARIO(regrown_history); SCENARIO(two_together); SCENARIO(beside_a_cache); SCENARIO(in_bursts);
    SCENARIO(then_idle); SCENARIO(killed); SCENARIO(on_the_second_gpu); SCENARIO(queue_backs_up);
    SCENARIO(fills_the_card_and_lives_on);

    SCENARIO(steady); SCENARIO(weights_never_freed); SCENARIO(slow_load); SCENARIO(load_and_exit);
    SCENARIO(reloads_cleanly); SCENARIO(lru_cache); SCENARIO(fifo_cache_that_fills_slowly); SCENARIO(cache_by_shape);
    SCENARIO(kv_regrown_within_requests); SCENARIO(kv_paged_within_requests); SCENARIO(one_long_request);
    SCENARIO(workspace_doubles_then_settles); SCENARIO(workspace_for_the_largest_request); SCENARIO(bursts);
    SCENARIO(idle_pool); SCENARIO(sessions_of_any_length); SCENARIO(second_model_loaded_midway);
    SCENARIO(results_gathered_at_the_end); SCENARIO(last_request_is_the_longest); SCENARIO(three_requests);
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
