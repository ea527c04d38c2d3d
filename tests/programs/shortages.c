/* Programs that waste a card of 8 GiB, each in another way. The second argument is how many rounds they do. */
#include "waiting.h"

int cuStreamSynchronize(Handle);

static long rounds;

/* Ends the program at the first refusal, as most do. */
#define OR_EXIT(call) if (call) exit(1)

__attribute__((noinline)) static void serve(long requests) {
    REPEAT(request, requests) {
        REPEAT(layer, 4) FREE(ALLOC(MIB));
        OK(cuCtxSynchronize());
        rest(2);
    }
}

__attribute__((noinline)) static void encode(size_t pixels) {
    Pointer features[5];
    REPEAT(stage, 5) OR_EXIT(cuMemAllocAsync(&features[stage], pixels * 64, NULL)); /* site: features */
    REPEAT(stage, 5) FREE(features[stage]);
    OK(cuCtxSynchronize());
}

static void burst(void) {
    REPEAT(layer, 12) ALLOC(256 * MIB);
    REPEAT(image, rounds) encode((1 + image % 7) << 16), rest(2);
    encode(16 << 20);
}

static void stranded(void) {
    Pointer workspace;
    PLAIN(2 * GIB);
    for (size_t size = 96 * MIB;; size *= 2) {
        OR_EXIT(cuMemAlloc_v2(&workspace, size)); /* site: workspace */
        serve(3);
    }
}

static void contexts(size_t model) {
    Handle context;
    Pointer weights;
    REPEAT(job, rounds) {
        OR_EXIT(cuCtxCreate_v2(&context, 0, 0)); /* site: context */
        OR_EXIT(cuMemAlloc_v2(&weights, model));
        serve(2);
        OK(cuMemFree_v2(weights));
        OK(cuCtxSetCurrent(NULL));
    }
}

static void contexts_and_a_model(void) {
    contexts(GIB);
}

static void contexts_alone(void) {
    contexts(2 * MIB);
}

/* Each document's small summary is made while its large scratch is live. */
static void fragments(void) {
    Pointer scratch[256], block;
    Handle pool;
    REPEAT(document, rounds) {
        scratch[document] = ALLOC(30 * MIB);
        ALLOC(2 * MIB); /* site: summary */
    }
    REPEAT(document, rounds) FREE(scratch[document]);
    serve(100);
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolTrimTo(pool, 0));
    OR_EXIT(cuMemAllocAsync(&block, GIB, NULL));
    FREE(block);
    OK(cuCtxSynchronize());
}

enum Order { NONE, BY_EVENT, BY_HOST };

static void pipeline(enum Order order) {
    Handle producer, consumer, freed;
    Pointer frame;
    OK(cuStreamCreate(&producer, 1));
    OK(cuStreamCreate(&consumer, 1));
    OK(cuEventCreate(&freed, 0));
    ALLOC(GIB);
    REPEAT(index, rounds) {
        OR_EXIT(cuMemAllocAsync(&frame, 32 * MIB, producer)); /* site: produced */
        OK(cuMemFreeAsync(frame, consumer)); /* site: consumed */
        OK(cuEventRecord(freed, consumer));
        if (order == BY_EVENT) OK(cuStreamWaitEvent(producer, freed, 0));
        if (order == BY_HOST) OK(cuStreamSynchronize(consumer));
        rest(2);
    }
}

static void unordered(void) {
    pipeline(NONE);
}

static void ordered_by_an_event(void) {
    pipeline(BY_EVENT);
}

static void ordered_by_the_host(void) {
    pipeline(BY_HOST);
}

static void managed_and_plain(void) {
    Pointer block;
    OK(cuMemAllocManaged(&block, 12 * GIB, 1)); /* site: managed */
    PLAIN(7 * GIB); /* site: plain */
    OR_EXIT(cuMemAlloc_v2(&block, GIB)); /* site: refused */
}

/* Each context has samples taken, so by the time of the refusal the recorder is sparing with them. */
static void right_after_many_samples(void) {
    Handle context;
    Pointer block;
    REPEAT(job, rounds) {
        OK(cuCtxCreate_v2(&context, 0, 0));
        OK(cuCtxDestroy_v2(context));
    }
    PLAIN(7 * GIB);
    OR_EXIT(cuMemAlloc_v2(&block, GIB));
}

/* The pool keeps what is freed, and the weights go at shutdown. */
static void activations(void) {
    Handle pool;
    Pointer weights[16];
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
    REPEAT(layer, 16) weights[layer] = ALLOC(128 * MIB);
    REPEAT(batch, rounds) encode((1 + batch % 4) << 20), rest(2);
    REPEAT(layer, 16) FREE(weights[layer]);
}

int main(int count, char **arguments) {
    rounds = atol(arguments[2]);
    use_device(0);
    SCENARIO(burst); SCENARIO(stranded); SCENARIO(contexts_and_a_model); SCENARIO(contexts_alone); SCENARIO(fragments);
    SCENARIO(unordered); SCENARIO(ordered_by_an_event); SCENARIO(ordered_by_the_host); SCENARIO(managed_and_plain);
    SCENARIO(right_after_many_samples); SCENARIO(activations);
    return count;
}
