/* server.c's calls, on the driver API. It declares what it uses, so that it needs no CUDA toolkit. */
#pragma once

#define API_NAME "the driver API"

typedef unsigned long long Block;
typedef void *Handle, *Graph;
enum { NON_BLOCKING = 1, GLOBAL_CAPTURE = 0 };

int cuInit(unsigned);
int cuDeviceGet(int *, int);
int cuDevicePrimaryCtxRetain(Handle *, int);
int cuCtxSetCurrent(Handle);
int cuStreamCreate(Handle *, unsigned);
int cuStreamSynchronize(Handle);
int cuModuleLoadData(Handle *, const void *);
int cuModuleGetFunction(Handle *, Handle, const char *);
int cuLaunchKernel(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void **, void **);
int cuMemAlloc_v2(Block *, size_t);
int cuMemFree_v2(Block);
int cuMemAllocAsync(Block *, size_t, Handle);
int cuMemFreeAsync(Block, Handle);
int cuStreamBeginCapture_v2(Handle, int);
int cuStreamEndCapture(Handle, Handle *);
int cuGraphInstantiateWithFlags(Graph *, Handle, unsigned long long);
int cuGraphLaunch(Graph, Handle);

static Handle stream, kernel;

/* Macros, so that each use is a site of its own. */
#define ALLOCATE(block, size) cuMemAlloc_v2(block, size)
#define FREE(block) cuMemFree_v2(block)
#define ALLOCATE_ON_STREAM(block, size) cuMemAllocAsync(block, size, stream)
#define FREE_ON_STREAM(block) cuMemFreeAsync(block, stream)

/* values[threadIdx.x] = threadIdx.x */
static const char FILL[] = ".version 7.0\n"
                           ".target sm_52\n"
                           ".address_size 64\n"
                           ".visible .entry fill(.param .u64 values) {\n"
                           "    .reg .u32 index;\n"
                           "    .reg .u64 address;\n"
                           "    ld.param.u64 address, [values];\n"
                           "    mov.u32 index, %tid.x;\n"
                           "    mad.wide.u32 address, index, 4, address;\n"
                           "    st.u32 [address], index;\n"
                           "    ret;\n"
                           "}\n";

static void start(void) {
    int device;
    Handle context, module;
    OK(cuInit(0));
    OK(cuDeviceGet(&device, 0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, NON_BLOCKING));
    OK(cuModuleLoadData(&module, FILL));
    OK(cuModuleGetFunction(&kernel, module, "fill"));
}

static void launch(Block block) {
    void *parameters[] = {&block};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 256, 1, 1, 0, stream, parameters, NULL));
}

static void synchronise(void) {
    OK(cuStreamSynchronize(stream));
}

static void begin_capture(void) {
    OK(cuStreamBeginCapture_v2(stream, GLOBAL_CAPTURE));
}

static Graph end_capture(void) {
    Handle captured;
    Graph graph;
    OK(cuStreamEndCapture(stream, &captured));
    OK(cuGraphInstantiateWithFlags(&graph, captured, 0));
    return graph;
}

static void replay(Graph graph) {
    OK(cuGraphLaunch(graph, stream));
}
