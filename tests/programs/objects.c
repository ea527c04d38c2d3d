/* Servers that use something other than a plain block. With `leak` as the second argument, they never give it back. */
#include "waiting.h"

typedef struct {
    int kind, reserved[3];
    union {
        struct {
            Properties pool;
            size_t access[2], size;
            Pointer address;
        } allocate;
        Pointer free;
        long long padding[30];
    };
} Node;

int cuEventDestroy_v2(Handle);
int cuStreamSynchronize(Handle);
int cuDeviceGetAttribute(int *, int, int);
int cuDeviceGetDevResource(int, void *, int);
int cuDevSmResourceSplitByCount(void *, unsigned *, const void *, void *, unsigned, unsigned);
int cuDevResourceGenerateDesc(Handle *, void *, unsigned);
int cuGreenCtxCreate(Handle *, Handle, int, unsigned);
int cuGreenCtxDestroy(Handle);
int cuGreenCtxStreamCreate(Handle *, Handle, unsigned, int);
int cuCtxFromGreenCtx(Handle *, Handle);
int cuGraphCreate(Handle *, unsigned);
int cuGraphAddNode(Handle *, Handle, const Handle *, size_t, Node *);
int cuGraphAddNode_v2(Handle *, Handle, const Handle *, const void *, size_t, Node *);
int cuGraphAddNode_v3(Handle *, Handle, const Handle *, const void *, size_t, Node *);

enum { REQUESTS = 120, ALLOCATION_NODE = 10, FREE_NODE = 11, POSIX_HANDLE = 1, FABRIC_HANDLE = 8, NOT_PERMITTED = 800 };
static const Properties on_gpu = {1, 0, ON_DEVICE, 0};
static int leaks;

static void load(void) {
    use_device(0);
    PLAIN(64 * MIB);
}

__attribute__((noinline)) static void serve(void) {
    REPEAT(layer, 4) FREE(ALLOC(MIB));
    OK(cuCtxSynchronize());
    rest(2);
}

static void events(void) {
    Handle timer, done;
    load();
    REPEAT(request, REQUESTS) {
        OK(cuEventCreate(&done, 0)); /* site: event */
        REPEAT(kernel, 50) {
            OK(cuEventCreate(&timer, 0));
            OK(cuEventDestroy_v2(timer));
        }
        if (!leaks) OK(cuEventDestroy_v2(done));
        serve();
    }
}

/* As cudarc does, which keeps two events with each block. */
#define TRACKED(size) ({ Handle event_; OK(cuEventCreate(&event_, 0)); OK(cuEventCreate(&event_, 0)); ALLOC(size); })

static void tracked_blocks(void) {
    use_device(0);
    REPEAT(request, REQUESTS) {
        TRACKED(MIB); /* site: tracked */
        serve();
    }
}

static Handle green_context(void) {
    char whole[144], part[144];
    unsigned parts = 1;
    Handle resources, green;
    OK(cuDeviceGetDevResource(0, whole, 1));
    OK(cuDevSmResourceSplitByCount(part, &parts, whole, NULL, 0, 16));
    OK(cuDevResourceGenerateDesc(&resources, part, parts));
    OK(cuGreenCtxCreate(&green, resources, 0, 1)); /* site: green */
    return green;
}

static void green_contexts(void) {
    Handle stream;
    Pointer block;
    load();
    REPEAT(request, REQUESTS) {
        Handle green = green_context();
        OK(cuGreenCtxStreamCreate(&stream, green, 1, 0));
        OK(cuMemAllocAsync(&block, MIB, stream));
        OK(cuMemFreeAsync(block, stream));
        OK(cuStreamDestroy_v2(stream));
        if (!leaks) OK(cuGreenCtxDestroy(green));
        serve();
    }
}

/* Only the green contexts retain the primary one. */
static void green_partitions(void) {
    Handle green[8], context;
    OK(cuInit(0));
    REPEAT(part, 8) {
        green[part] = green_context();
        OK(cuCtxFromGreenCtx(&context, green[part]));
        OK(cuCtxSetCurrent(context));
        PLAIN(2 * MIB);
    }
    REPEAT(request, REQUESTS) serve();
    if (!leaks) REPEAT(part, 8) OK(cuGreenCtxDestroy(green[part]));
}

static void handles(void) {
    Handle handle;
    Pointer base;
    load();
    OK(cuMemAddressReserve(&base, GIB, 0, 0, 0));
    REPEAT(request, REQUESTS) {
        OK(cuMemCreate(&handle, 4 * MIB, &on_gpu, 0)); /* site: handle */
        OK(cuMemMap(base, 4 * MIB, 0, handle, 0));
        /* With less work between them, one stall of the machine would make the handles look like a load. */
        REPEAT(token, 2) serve();
        OK(cuMemUnmap(base, 4 * MIB));
        if (!leaks) OK(cuMemRelease(handle));
    }
}

static void pools(void) {
    Handle pool;
    Pointer block;
    load();
    REPEAT(request, REQUESTS) {
        OK(cuMemPoolCreate(&pool, &on_gpu)); /* site: pool */
        OK(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &(uint64_t){-1}));
        OK(cuMemAllocFromPoolAsync(&block, 30 * MIB, pool, NULL));
        FREE(block);
        if (!leaks) OK(cuMemPoolDestroy(pool));
        serve();
    }
}

static void graph_nodes(void) {
    Handle graph, node, executable;
    Node scratch = {ALLOCATION_NODE, .allocate = {on_gpu, .size = GIB}}, kept = scratch, small = scratch;
    kept.allocate.size = 3 * GIB;
    small.allocate.size = 2 * MIB;
    use_device(0);
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddNode(&node, graph, NULL, 0, &scratch));
    OK(cuGraphAddNode_v2(&node, graph, NULL, NULL, 0, &kept)); /* site: node */
    OK(cuGraphAddNode_v3(&node, graph, NULL, NULL, 0, &small));
    OK(cuGraphAddNode(&node, graph, NULL, 0, &(Node){FREE_NODE, .free = scratch.allocate.address}));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, NULL));
}

static void fabric_probe(void) {
    Handle handle;
    use_device(1);
    REPEAT(buffer, 3) {
        Properties wanted = {1, POSIX_HANDLE | FABRIC_HANDLE, ON_DEVICE, 1};
        EXPECT(NOT_PERMITTED, cuMemCreate(&handle, 2 * MIB, &wanted, 0)); /* site: probe */
        if (leaks) return;
        wanted.handle_types = POSIX_HANDLE;
        OK(cuMemCreate(&handle, 2 * MIB, &wanted, 0));
    }
    REPEAT(request, REQUESTS) serve();
}

/* Sends a fresh buffer for each byte that comes in, always from one address, and frees it at the next. */
static void exporter(void) {
    IpcHandle handle;
    Pointer buffer = 0;
    use_device(0);
    while (getchar() != EOF) {
        OK(cuMemFree_v2(buffer));
        OK(cuIpcGetMemHandle(&handle, buffer = PLAIN(32 * MIB)));
        EXPECT(sizeof handle, write(1, &handle, sizeof handle));
    }
}

static void importer(void) {
    IpcHandle handle;
    Pointer imported, large;
    load();
    REPEAT(request, REQUESTS) {
        EXPECT(1, write(1, "", 1));
        EXPECT(1, fread(&handle, sizeof handle, 1, stdin));
        OK(cuIpcOpenMemHandle_v2(&imported, handle, 1)); /* site: import */
        serve();
        if (!leaks) OK(cuIpcCloseMemHandle(imported));
    }
    /* On a card of 8 GiB, this fits unless the imports have kept what the exporter freed. */
    EXPECT(leaks ? OUT_OF_MEMORY : 0, cuMemAlloc_v2(&large, 5 * GIB));
    OK(cuMemFree_v2(leaks ? 0 : large));
}

int main(int count, char **arguments) {
    leaks = count > 2 && !strcmp(arguments[2], "leak");
    SCENARIO(events); SCENARIO(tracked_blocks); SCENARIO(green_contexts); SCENARIO(green_partitions); SCENARIO(handles);
    SCENARIO(pools); SCENARIO(graph_nodes); SCENARIO(fabric_probe); SCENARIO(exporter); SCENARIO(importer);
    return count;
}
