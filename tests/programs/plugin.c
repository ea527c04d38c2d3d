/* A library whose constructor, which runs under the loader's lock, waits for a busy thread. */
#include "driver.h"

static void *work(void *unused) {
    use_device(0);
    REPEAT(round, 40000) FREE(ALLOC(1));
    ALLOC(111);
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, work, NULL));
    OK(pthread_join(thread, NULL));
}
