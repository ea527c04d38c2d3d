/* Programs that hold memory for nothing, or only seem to. */
#include "kernels.h"

#define CALLED __attribute__((noinline, optimize("no-optimize-sibling-calls"))) static

CALLED void peak(size_t size) {
    Pointer scratch = ALLOC(size); /* site: scratch */
    USE(scratch, 0);
    FREE(scratch);
}

CALLED void each_kind(void) {
    Pointer spare = ALLOC(80 * MIB);   /* site: spare */
    Pointer output = ALLOC(40 * MIB);  /* site: output */
    Pointer input = ALLOC(20 * MIB);   /* site: input */
    Pointer state = ALLOC(10 * MIB);   /* site: state */
    USE(input + 19 * MIB, state + 64); /* site: first pass */
    peak(200 * MIB);
    USE(state, output); /* site: second pass */
    FREE(input);        /* site: input freed */
    FREE(spare); FREE(output); FREE(state);
}

CALLED void second_peak(void) {
    Pointer input = ALLOC(100 * MIB);
    USE(input, 0);
    peak(200 * MIB);
    FREE(input);
    peak(270 * MIB);
}

/* Its block is read after the peak for only one of its callers. */
CALLED void layer(int has_bias, size_t scratch) {
    Pointer input = ALLOC(100 * MIB);
    USE(input, 0);
    peak(scratch);
    if (has_bias) DOWNLOAD(input);
    FREE(input);
}

CALLED void shared_code(void) {
    layer(1, 10 * MIB);
    layer(0, 200 * MIB);
}

CALLED void add(Pointer sum, Pointer term) { USE(sum, term); }

/* No allocation shows the loops. */
CALLED void quiet_loops(void) {
    Pointer sum = ALLOC(50 * MIB);
    Pointer term = ALLOC(100 * MIB);
    REPEAT(round, 5) add(0, term);
    peak(200 * MIB);
    REPEAT(round, 5) add(sum, 0);
    FREE(term); FREE(sum);
}

/* `block` looks dead during the peak. */
CALLED void hidden(const char *how) {
#define IF(name) if (!strcmp(how, #name))
    Pointer block, table = PLAIN(256);
    Handle graph = NULL;
    IF(managed) OK(cuMemAllocManaged(&block, 100 * MIB, 1));
    else block = PLAIN(100 * MIB);
    USE(block, 0);
    IF(uploaded) UPLOAD(table, 0, block + 4096);
    IF(stored) UPLOAD(table, 1, 2);
    IF(stored) USE(table, block);
    IF(captured) graph = CAPTURE(block, 0);
    IF(exported) OK(cuIpcGetMemHandle(&(IpcHandle){0}, block));
    IF(other_stream) USE_ON(side_stream, block, 0);
    peak(200 * MIB);
    USE(table, 0);
    IF(killed) usleep(500000), raise(SIGKILL);
    IF(unknown_call) USE_UNKNOWN(table, 0);
    IF(captured) REPLAY(graph);
    IF(interrupted) EXPECT(OUT_OF_MEMORY, cuMemAlloc_v2(&table, 1000 * GIB));
    OK(cuMemFree_v2(block));
}

/* Every request keeps a block. If `rereads`, it also reads some that earlier ones kept. */
CALLED void keep(int rereads) {
    static Pointer kept[200];
    REPEAT(request, 200) {
        peak(8 * MIB);
        kept[request] = ALLOC(MIB); /* site: kept */
        USE(kept[request], 0);
        REPEAT(hit, rereads) USE(kept[rand() % (request + 1)], 0);
    }
}

CALLED void leak(void) { keep(0); }
CALLED void cache(void) { keep(4); }

CALLED void serve(void) {
    REPEAT(request, 300) {
        peak(256 * MIB);
        OK(cuCtxSynchronize());
        usleep(1000);
    }
}

CALLED void with_threshold(void) {
    Handle pool;
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
    serve();
}

CALLED void load(Pointer *weights) {
    REPEAT(layer, 32) weights[layer] = ALLOC(64 * MIB); /* site: weights */
}

CALLED void reload(void) {
    Pointer models[2][32];
    REPEAT(version, 4) {
        load(models[version % 2]);
        if (version) REPEAT(layer, 32) FREE(models[1 - version % 2][layer]);
        REPEAT(request, 100) peak(MIB), usleep(200);
    }
}

/* Small blocks stay between large ones that go, and then comes the peak. */
CALLED void pinned_pool(void) {
    Pointer large[4];
    REPEAT(index, 4) {
        large[index] = ALLOC(31 * MIB);
        ALLOC(MIB); /* site: pin */
    }
    REPEAT(index, 4) FREE(large[index]);
    PLAIN(GIB);
}

int main(int count, char **arguments) {
    load_kernels();
    SCENARIO(each_kind); SCENARIO(second_peak); SCENARIO(shared_code); SCENARIO(quiet_loops);
    SCENARIO(leak); SCENARIO(cache); SCENARIO(serve); SCENARIO(with_threshold); SCENARIO(reload);
    SCENARIO(pinned_pool);
    hidden(arguments[count - 1]);
}
