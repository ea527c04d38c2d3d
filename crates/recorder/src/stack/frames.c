/* Frames that are awkward to unwind. Each calls `next` and keeps its frame until it returns. */
#include <alloca.h>
#include <stddef.h>
#include <ucontext.h>

typedef void (*next_fn)(void *);
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

void plain(next_fn next, void *state, size_t size) {
    char buffer[PADDING];
    KEEP(buffer);
    next(state);
    KEEP(buffer + size);
}

void with_alloca(next_fn next, void *state, size_t size) {
    char *buffer = alloca(size + 1);
    KEEP(buffer);
    next(state);
    KEEP(buffer);
}

void over_aligned(next_fn next, void *state, size_t size) {
    _Alignas(256) char buffer[256];
    KEEP(buffer);
    next(state);
    KEEP(buffer + size);
}

/* GCC describes this frame with a DWARF expression, at which framehop guesses. */
void alloca_and_over_aligned(next_fn next, void *state, size_t size) {
    _Alignas(256) char buffer[256];
    char *more = alloca(size + 1);
    KEEP(buffer);
    KEEP(more);
    next(state);
    KEEP(buffer);
    KEEP(more);
}

void on_another_stack(next_fn next, void *state, size_t size) {
    static char stack[1 << 18];
    ucontext_t caller, coroutine;
    (void)size;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, (void (*)(void))next, 1, state);
    swapcontext(&caller, &coroutine);
}
