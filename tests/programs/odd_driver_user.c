/* Uses the drivers that its arguments name after the scenario. */
#include "waiting.h"

#define FROM(library, name) ((__typeof__(&name))dlsym(library, #name))

static Pointer block;

static void *free_block(void *library) {
    OK(FROM(library, cuMemFree_v2)(block));
    return NULL;
}

int main(int count, char **arguments) {
    void *library = dlopen(arguments[2], RTLD_NOW), *function;
    Pointer other;
    pthread_t thread;
    errno = EDOM;
    OK(FROM(library, cuMemAlloc_v2)(&block, 100));
    EXPECT(EDOM, errno);
    if (!strcmp(arguments[1], "slow-free")) {
        OK(pthread_create(&thread, NULL, free_block, library));
        _Atomic int *is_freeing = dlsym(library, "is_freeing");
        UNTIL(*is_freeing);
        OK(FROM(library, cuMemAlloc_v2)(&other, 1));
        OK(FROM(library, cuMemAlloc_v2)(&other, 20));
        wait_until_recorded();
        raise(SIGKILL);
    }
    if (!strcmp(arguments[1], "second-copy")) {
        /* More often than there are slots for drivers. */
        for (int round = 0; round < 6; round++) {
            void *second = dlopen(arguments[count - 1], RTLD_NOW);
            OK(FROM(second, cuMemFree_v2)(0));
            dlclose(second);
        }
        OK(FROM(dlopen(arguments[count - 1], RTLD_NOW | RTLD_DEEPBIND), cuMemAlloc_v2)(&other, 20));
        EXPECT(1, other != block);
    }
    if (!strcmp(arguments[1], "reused-handle")) {
        Handle context;
        OK(FROM(library, cuCtxGetCurrent)(&context));
        OK(FROM(library, cuCtxDestroy_v2)(context));
        OK(FROM(library, cuCtxCreate_v2)(&context, 0, 1));
        OK(FROM(library, cuMemAlloc_v2)(&other, 1));
    }
    if (!strcmp(arguments[1], "import")) {
        OK(FROM(library, cuIpcOpenMemHandle_v2)(&other, (IpcHandle){0}, 1));
        OK(FROM(library, cuIpcCloseMemHandle)(other));
    }
    if (strstr(arguments[1], "-imports")) {
        REPEAT(request, 200) {
            OK(FROM(library, cuIpcOpenMemHandle_v2)(&other, (IpcHandle){0}, 1));
            if (*arguments[1] == 'c') OK(FROM(library, cuIpcCloseMemHandle)(other));
            REPEAT(layer, 4) {
                OK(FROM(library, cuIpcOpenMemHandle_v2)(&other, (IpcHandle){0}, 1));
                OK(FROM(library, cuIpcCloseMemHandle)(other));
            }
            rest(1);
        }
    }
    if (!strcmp(arguments[1], "unknown-variant")) {
        OK(FROM(library, cuGetProcAddress_v2)("cuMemFree", &function, 99000, 0, NULL));
    }
}
