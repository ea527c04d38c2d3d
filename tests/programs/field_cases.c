/* Memory trouble that people have reported, each written from its description. */
#include "waiting.h"

static Handle stream;

/* As when a person looks at nvidia-smi. */
static void linger(void) {
    rest(150);
}

static void keep_the_pool(void) {
    Handle pool;
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
}

static int try_to_allocate(size_t size) {
    Pointer block;
    return cuMemAllocAsync(&block, size, NULL); /* site: refused */
}

static Handle capture(size_t scratch) {
    Handle graph, executable;
    Pointer block;
    if (!stream) OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture_v2(stream, 0));
    OK(cuMemAllocAsync(&block, scratch, stream));
    OK(cuMemFreeAsync(block, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0)); /* site: instantiate */
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(executable, stream));
    return executable;
}

/* candle#2277 */
static void shadowed_variable(void) {
    Pointer shadowed = ALLOC(4 * GIB); /* site: shadowed */
    Pointer second = ALLOC(4 * GIB);
    Pointer third = ALLOC(4 * GIB);
    FREE(third);
    FREE(second);
    FREE(shadowed);
}

/* candle#2950 */
static void kv_sized_for_the_whole_context(void) {
    Pointer block;
    ALLOC(GIB);
    REPEAT(tensor, 2 * 28) if (cuMemAllocAsync(&block, 160 * MIB, NULL)) return; /* site: full kv */
}

/* mistral.rs#1589 and candle-vllm#261 */
static void quadratic_prefill(void) {
    ALLOC(2 * GIB);
    REPEAT(request, 40) {
        size_t tokens = request == 25 ? 6000 : 300;
        REPEAT(layer, 4) FREE(ALLOC(32 * 4 * tokens * tokens)); /* site: scores */
        OK(cuCtxSynchronize());
    }
}

/* cubecl#1401 */
static void exhaustion_and_its_fallout(void) {
    Pointer block;
    REPEAT(page, 7) ALLOC(GIB);
    try_to_allocate(GIB);
    REPEAT(fallback, 3) cuMemAlloc_v2(&block, GIB);
}

/* cubecl's retry */
static void recovers_by_reclaiming(void) {
    Pointer cached = ALLOC(7 * GIB);
    try_to_allocate(GIB);
    FREE(cached);
    OK(try_to_allocate(GIB));
}

/* text-embeddings-inference#760 */
static void one_huge_request(void) {
    ALLOC(GIB);
    try_to_allocate(16 * GIB);
}

/* mistral.rs#723 */
static void model_never_dropped(void) {
    REPEAT(reload, 20) {
        REPEAT(layer, 8) if (try_to_allocate(100 * MIB)) return;
        REPEAT(request, 60) FREE(ALLOC(MIB));
        rest(15);
    }
}

__attribute__((noinline)) static void *cubecl_service_thread(void *slabs) {
    use_device(0);
    REPEAT(slab, (long)slabs) {
        ALLOC(80 * MIB); /* site: slab */
        /* Without work between them, one stall of the machine would make the slabs look like a load. */
        REPEAT(layer, 8) OK(cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        rest(2);
    }
    return NULL;
}

static void with_slabs(long count) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, cubecl_service_thread, (void *)count));
    OK(pthread_join(thread, NULL));
}

/* burn#4339 */
static void staircase_of_slabs(void) {
    with_slabs(60);
}

/* burn#3431 */
static void one_cached_slab(void) {
    with_slabs(1);
}

__attribute__((noinline)) static Pointer CUDACachingAllocator_malloc(size_t size) {
    return PLAIN(size);
}

/* tch-rs#888 */
static void cached_segments(void) {
    CUDACachingAllocator_malloc(GIB);
}

/* trusty-tools#600 */
static void BFCArena_extends(void) {
    Pointer block;
    size_t size = 64 * MIB;
    while (!cuMemAlloc_v2(&block, size)) size *= 2; /* site: arena */
}

/* candle#1599 */
static void cumsum_triangle(void) {
    Pointer mask = ALLOC(32000ull * 32000);
    FREE(ALLOC(2 * 32000ull * 32000)); /* site: triangle */
    FREE(mask);
    linger();
}

static Pointer weights[8];

static void *unload(void *unused) {
    pthread_setname_np(pthread_self(), "http");
    REPEAT(layer, 8) cuMemFreeAsync(weights[layer], NULL); /* site: unload */
    return unused;
}

/* mistral.rs#2113 */
static void frees_without_a_context(void) {
    pthread_t thread;
    REPEAT(layer, 8) weights[layer] = ALLOC(512 * MIB);
    OK(pthread_create(&thread, NULL, unload, NULL));
    OK(pthread_join(thread, NULL));
}

/* mold#50 */
static void context_after_unload(void) {
    FREE(ALLOC(2 * GIB));
    OK(cuCtxSynchronize());
    linger();
    OK(cuDevicePrimaryCtxReset(0));
}

/* luminal#467, and vllm#45178's graphs outside the budget */
static void retired_memory_in_two_pools(void) {
    keep_the_pool();
    FREE(ALLOC(3 * GIB));
    Handle old = capture(3 * GIB);
    capture(GIB);
    OK(cuGraphExecDestroy(old));
    linger();
}

static void pool_starves_a_plain_allocation(void) {
    Pointer block;
    keep_the_pool();
    FREE(ALLOC(7 * GIB));
    cuMemAlloc_v2(&block, GIB);
}

/* llama.cpp#19639 */
static void unbounded_graph_cache(void) {
    ALLOC(2 * GIB);
    REPEAT(request, 60) {
        REPEAT(graph, 3) capture(MIB);
        rest(10);
    }
}

static void *work_without_binding(void *unused) {
    Handle context;
    OK(cuCtxCreate_v2(&context, 0, 0)); /* site: context */
    return unused;
}

/* safetensors#852 */
static void contexts_on_workers(void) {
    pthread_t thread;
    ALLOC(GIB);
    REPEAT(worker, 3) {
        OK(pthread_create(&thread, NULL, work_without_binding, NULL));
        OK(pthread_join(thread, NULL));
    }
}

/* text-embeddings-inference#156 */
static void host_memory_grows(void) {
    ALLOC(GIB);
    REPEAT(request, 60) {
        void *retained = malloc(2 * MIB);
        __asm__ volatile("" : : "r"(memset(retained, 1, 2 * MIB)) : "memory");
        FREE(ALLOC(MIB));
        rest(90);
    }
}

/* mistral.rs#1054 */
static void weights_and_kv_each_take_most(void) {
    REPEAT(layer, 16) {
        ALLOC(200 * MIB); /* site: weights */
        ALLOC(100 * MIB);
        ALLOC(50 * MIB);
        ALLOC(MIB);
    }
    REPEAT(layer, 32) if (try_to_allocate(150 * MIB)) return;
}

/* vllm#2248. The test starts the neighbour. */
static void crowded_out(void) {
    ALLOC(GIB);
    try_to_allocate(3 * GIB);
}

int main(int count, char **arguments) {
    use_device(0);
    SCENARIO(shadowed_variable); SCENARIO(kv_sized_for_the_whole_context); SCENARIO(quadratic_prefill);
    SCENARIO(exhaustion_and_its_fallout); SCENARIO(recovers_by_reclaiming); SCENARIO(one_huge_request);
    SCENARIO(model_never_dropped); SCENARIO(staircase_of_slabs); SCENARIO(one_cached_slab); SCENARIO(cached_segments);
    SCENARIO(BFCArena_extends); SCENARIO(cumsum_triangle); SCENARIO(frees_without_a_context);
    SCENARIO(context_after_unload); SCENARIO(retired_memory_in_two_pools); SCENARIO(pool_starves_a_plain_allocation);
    SCENARIO(unbounded_graph_cache); SCENARIO(contexts_on_workers); SCENARIO(host_memory_grows);
    SCENARIO(weights_and_kv_each_take_most); SCENARIO(crowded_out);
    return count;
}
