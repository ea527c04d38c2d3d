/* Kernels whose parameters the simulator knows, and one whose parameters it does not. */
#pragma once
#include "driver.h"

int cuModuleGetFunction(Handle *, Handle, const char *);
int cuMemsetD8Async(Pointer, unsigned char, size_t, Handle);

typedef struct {
    int count;
    Pointer data[2];
    float scale;
} Operands;

static Handle of_two, of_struct, of_unknown, side_stream;

static inline void load_kernels(void) {
    Handle module;
    use_device(0);
    OK(cuModuleLoadData(&module, ".entry of_two(.param .u64 a, .param .u32 n, .param .u64 b) { ret; }\n"
                                 ".entry of_struct(.param .u8 flag, .param .align 8 .b8 operands[32]) { ret; }"));
    OK(cuModuleGetFunction(&of_two, module, "of_two"));
    OK(cuModuleGetFunction(&of_struct, module, "of_struct"));
    OK(cuModuleGetFunction(&of_unknown, module, "of_unknown"));
    OK(cuStreamCreate(&side_stream, 0));
}

#define LAUNCH(kernel, stream, arguments, extra) OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, extra))
#define TWO(a, b) ((void *[]){&(Pointer){a}, &(int){7}, &(Pointer){b}})
#define USE_ON(stream, a, b) LAUNCH(of_two, stream, TWO(a, b), NULL)
#define USE(a, b) USE_ON(NULL, a, b)
#define USE_IN_STRUCT(a, b) LAUNCH(of_struct, NULL, ((void *[]){&(char){1}, &(Operands){2, {a, b}, 1}}), NULL)
#define USE_IN_BUFFER(a, b) \
    LAUNCH(of_two, NULL, NULL, ((void *[]){(void *)1, (Pointer[]){a, 7, b}, (void *)2, &(size_t){24}, NULL}))
#define USE_UNKNOWN(a, b) LAUNCH(of_unknown, NULL, TWO(a, b), NULL)
#define FILL(block) OK(cuMemsetD8Async(block, 0, 16, NULL))
#define COPY(to, from) OK(cuMemcpyDtoD_v2(to, from, 16))
#define DOWNLOAD(block) OK(cuMemcpyDtoH_v2((char[16]){0}, block, 16))
#define UPLOAD(table, a, b) OK(cuMemcpyHtoD_v2(table, (Pointer[]){a, b}, 16))
#define CAPTURE(a, b) ({ \
    Handle graph_, executable_; \
    OK(cuStreamBeginCapture_v2(side_stream, 0)); \
    USE_ON(side_stream, a, b); \
    OK(cuStreamEndCapture(side_stream, &graph_)); \
    OK(cuGraphInstantiateWithFlags(&executable_, graph_, 0)); \
    OK(cuGraphDestroy(graph_)); \
    executable_; \
})
#define REPLAY(executable) OK(cuGraphLaunch(executable, NULL))
