/* Programs whose threads are in the driver at once, or take turns, one for each argument. */
#include "driver.h"

static Handle context;

static void *allocate_at_the_gate(void *unused) {
    return (void *)PLAIN(300);
}

/* For gated_driver.c. 200 and 300 bytes are live together, though the first is freed before the second is returned. */
static void frees_during_an_allocation(void) {
    pthread_t thread;
    void *gated;
    _Atomic int *is_at_gate = dlsym(RTLD_DEFAULT, "is_at_gate"), *is_gate_open = dlsym(RTLD_DEFAULT, "is_gate_open");
    Pointer first = PLAIN(200);
    OK(pthread_create(&thread, NULL, allocate_at_the_gate, NULL));
    while (!*is_at_gate) usleep(100);
    OK(cuMemFree_v2(first));
    *is_gate_open = 1;
    OK(pthread_join(thread, &gated));
    OK(cuMemFree_v2((Pointer)gated));
    REPEAT(round, atol(getenv("ROUNDS") ?: "0")) OK(cuMemFree_v2(PLAIN(1 + rand() % 299)));
}

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void *churn(void *takes_turns) {
    OK(cuCtxSetCurrent(context));
    REPEAT(round, 500) {
        if (takes_turns) pthread_mutex_lock(&turn);
        FREE(ALLOC(MIB));
        if (takes_turns) pthread_mutex_unlock(&turn);
    }
    return NULL;
}

static void run_threads(void *takes_turns) {
    pthread_t threads[64];
    context = use_device(0);
    REPEAT(index, 64) OK(pthread_create(&threads[index], NULL, churn, takes_turns));
    REPEAT(index, 64) OK(pthread_join(threads[index], NULL));
}

static void races(void) {
    run_threads(NULL);
}

static void takes_turns(void) {
    run_threads(&turn);
}

int main(int count, char **arguments) {
    SCENARIO(frees_during_an_allocation);
    SCENARIO(races);
    SCENARIO(takes_turns);
    return 1;
}
