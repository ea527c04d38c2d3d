/* server.c's calls, on the CUDA runtime. */
#pragma once
#include <cuda_runtime.h>

#define QUOTED(text) #text
#define NUMBER(macro) QUOTED(macro)
#define API_NAME "nvcc " NUMBER(__CUDACC_VER_MAJOR__) "." NUMBER(__CUDACC_VER_MINOR__)

typedef void *Block;
typedef cudaGraphExec_t Graph;
static cudaStream_t stream;

/* Macros, so that each use is a site of its own. */
#define ALLOCATE(block, size) cudaMalloc(block, size)
#define FREE(block) cudaFree(block)
#define ALLOCATE_ON_STREAM(block, size) cudaMallocAsync(block, size, stream)
#define FREE_ON_STREAM(block) cudaFreeAsync(block, stream)

__global__ void fill(unsigned *values) {
    values[threadIdx.x] = threadIdx.x;
}

static void start(void) {
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

static void launch(Block block) {
    fill<<<1, 256, 0, stream>>>((unsigned *)block);
    OK(cudaGetLastError());
}

static void synchronise(void) {
    OK(cudaStreamSynchronize(stream));
}

static void begin_capture(void) {
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

static Graph end_capture(void) {
    cudaGraph_t captured;
    Graph graph;
    OK(cudaStreamEndCapture(stream, &captured));
    OK(cudaGraphInstantiateWithFlags(&graph, captured, 0));
    return graph;
}

static void replay(Graph graph) {
    OK(cudaGraphLaunch(graph, stream));
}
