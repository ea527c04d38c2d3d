/* Allocates as a Llama of 8 layers does (tests/e2e/estimate.rs has its config), for 1,024 tokens and
   then for 40 more steps. Its argument names a mistake to make. */
#include "waiting.h"

enum { LAYERS = 8, HIDDEN = 512, WIDTH = 1024, VOCABULARY = 16384, TOKENS = 1024 };
static const char *mistake;
#define MAKES(name) (!strcmp(mistake, name))

static __attribute__((noinline)) Pointer load(size_t values) {
    Pointer staged = ALLOC(4 * values);
    Pointer converted = ALLOC(2 * values); /* site: weights */
    FREE(staged);
    return converted;
}

static void keep_a_pool_idle(void) {
    Handle pool;
    Pointer block;
    uint64_t everything = -1;
    OK(cuMemPoolCreate(&pool, &(Properties){.allocation_type = 1, .location_type = ON_DEVICE}));
    OK(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &everything));
    OK(cuMemAllocFromPoolAsync(&block, 96 * MIB, pool, NULL)); /* site: pool */
    FREE(block);
}

int main(int count, char **arguments) {
    Pointer keys[LAYERS], values[LAYERS], scores;
    mistake = arguments[count - 1];
    size_t cached = TOKENS * HIDDEN * (MAKES("kv-in-f32") ? 4 : 2);
    use_device(0);
    if (MAKES("idle-pool")) keep_a_pool_idle();
    if (MAKES("early-copy")) ALLOC(2 * VOCABULARY * HIDDEN); /* site: early-copy */
    REPEAT(table, 2) load(VOCABULARY * HIDDEN);
    REPEAT(matrix, 4 * LAYERS) load(HIDDEN * HIDDEN);
    REPEAT(matrix, 3 * LAYERS) load(HIDDEN * WIDTH);
    REPEAT(norm, 2 * LAYERS + 1) load(HIDDEN);
    if (MAKES("second-copy")) ALLOC(2 * VOCABULARY * HIDDEN); /* site: second-copy */
    if (MAKES("paged")) {
        Pointer kv_cache = ALLOC(20 * LAYERS * cached);
        (void)kv_cache;
    }

    REPEAT(layer, LAYERS) {
        Pointer normed = ALLOC(2 * TOKENS * HIDDEN);
        keys[layer] = MAKES("paged") ? 0 : ALLOC(cached); /* site: keys */
        values[layer] = MAKES("paged") ? 0 : ALLOC(cached); /* site: values */
        if (cuMemAllocAsync(&scores, MAKES("dies") && layer == 4 ? 100 * GIB : 64 * MIB, NULL)) return 1; /* site: scores */
        if (layer == LAYERS - 1) rest(300);
        FREE(scores);
        FREE(normed);
    }
    if (MAKES("gives-up")) return 101;
    if (MAKES("turns-away")) EXPECT(OUT_OF_MEMORY, cuMemAllocAsync(&scores, 100 * GIB, NULL)); /* site: turned-away */
    REPEAT(step, 40) {
        Pointer logits = ALLOC(4 * VOCABULARY); /* site: logits */
        REPEAT(layer, LAYERS) FREE(ALLOC(2 * HIDDEN));
        if (!MAKES("leak")) FREE(logits);
    }
    if (MAKES("late-block")) ALLOC(MIB); /* site: late */
    if (MAKES("killed")) wait_until_recorded(), raise(SIGKILL);
    REPEAT(layer, LAYERS) {
        FREE(keys[layer]);
        FREE(values[layer]);
    }
}
