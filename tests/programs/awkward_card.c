/* Programs whose memory is hard to read off a real card. */
#include "waiting.h"

int cuModuleGetFunction(Handle *, Handle, const char *);
int cuMemGetDefaultMemPool(Handle *, const int location[2], int);

enum { MANAGED = 2 };

static void launch(Handle kernel) {
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void request(Handle kernel) {
    Pointer scratch = ALLOC(8 * MIB);
    launch(kernel);
    FREE(scratch);
    rest(10);
}

static Handle kernel_of(Handle module, long number) {
    char name[32];
    Handle kernel;
    sprintf(name, "kernel_%ld", number);
    OK(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

static Handle compile(long shape) {
    char ptx[64];
    Handle module;
    sprintf(ptx, ".entry kernel_0 // for %ld tokens", shape);
    OK(cuModuleLoadData(&module, ptx)); /* site: load */
    return module;
}

/* Long enough for a slow NVML to have started, so that what follows is not taken for the context. */
static void warm_up(void) {
    ALLOC(GIB);
    REPEAT(number, 40) request(NULL);
}

static void serves(void) {
    warm_up();
    REPEAT(number, 150) request(NULL);
}

/* A neighbour takes 2 MiB at every tenth request. */
static void serves_beside_a_neighbour(void) {
    warm_up();
    FILE *neighbour = popen("LD_PRELOAD= LD_AUDIT= exec ./awkward_card grows", "w");
    REPEAT(number, 240) {
        request(NULL);
        if (number % 10 == 0) fputc('\n', neighbour), fflush(neighbour);
    }
}

static void grows(void) {
    while (getchar() != EOF) PLAIN(2 * MIB);
}

/* The card's figure moves during every listing, and the run ends before a second listing is due. */
static void serves_beside_a_restless_neighbour(void) {
    fgetc(popen("LD_PRELOAD= LD_AUDIT= VRAMTRACE_SIM_HIDDEN_PER_LAUNCH=16384 ./awkward_card is_restless", "r"));
    warm_up();
    REPEAT(number, 80) request(NULL);
}

static void is_restless(void) {
    while (write(STDOUT_FILENO, "", 1) == 1) launch(NULL), usleep(1000);
}

static void kernels_load_at_first_use(void) {
    warm_up();
    Handle module = compile(0);
    REPEAT(number, 120) request(kernel_of(module, number / 4));
}

static void compiles_for_each_shape(void) {
    Handle kernel = NULL;
    warm_up();
    REPEAT(number, 150) {
        if (number % 3 == 0) kernel = kernel_of(compile(number), 0);
        request(kernel);
    }
}

static void compiles_the_same_again(void) {
    warm_up();
    REPEAT(number, 100) {
        Handle kernel = kernel_of(compile(number % 3), 0);
        /* With less work between them, one stall of the machine would make the modules look like a load. */
        REPEAT(layer, 8) launch(kernel);
        OK(cuCtxSynchronize());
        request(kernel);
    }
}

static void unloads_after_use(void) {
    warm_up();
    REPEAT(number, 50) {
        Handle module = compile(number);
        request(kernel_of(module, 0));
        OK(cuModuleUnload(module));
        request(NULL);
    }
}

/* 3 GiB from each source of managed memory, and 1 GiB that has to be on the card. */
static void manages(void) {
    Handle created, provided;
    Pointer block;
    warm_up();
    OK(cuMemAllocManaged(&block, 3 * GIB, 1)); /* site: managed */
    OK(cuMemPoolCreate(&created, &(Properties){MANAGED, 0, ON_DEVICE, 0}));
    OK(cuMemAllocFromPoolAsync(&block, 3 * GIB, created, NULL)); /* site: managed */
    OK(cuMemGetDefaultMemPool(&provided, (int[]){0, 0}, MANAGED));
    OK(cuMemAllocFromPoolAsync(&block, 3 * GIB, provided, NULL)); /* site: managed */
    REPEAT(number, 60) request(NULL);
}

int main(int count, char **arguments) {
    use_device(0);
    SCENARIO(serves); SCENARIO(serves_beside_a_neighbour); SCENARIO(grows);
    SCENARIO(serves_beside_a_restless_neighbour); SCENARIO(is_restless);
    SCENARIO(kernels_load_at_first_use); SCENARIO(compiles_for_each_shape); SCENARIO(compiles_the_same_again);
    SCENARIO(unloads_after_use); SCENARIO(manages);
    return count;
}
