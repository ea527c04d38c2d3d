/* Things that programs do to their own process, one for each argument. */
#include "waiting.h"
#include <time.h>

static Pointer block;

static void forks(void) {
    /* This child is forked before CUDA is initialised, so it can use it. Its parent goes first. */
    if (fork() == 0) {
        UNTIL(size_of("run.vram") > 0);
        use_device(0);
        exit(cuMemAlloc_v2(&block, 222));
    }
    use_device(0);
    OK(cuMemAlloc_v2(&block, 100));
    for (int round = 0; round < 20; round++) {
        if (fork() == 0) exit(0);
    }
    for (int status; wait(&status) > 0;) OK(status);
    OK(cuMemAlloc_v2(&block, 11));
}

static void waits_for_a_signal(void) {
    sigset_t terminate;
    int signal;
    use_device(0);
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    OK(pthread_sigmask(SIG_BLOCK, &terminate, NULL));
    kill(getpid(), SIGTERM);
    /* A thread of the recorder that left the signal unblocked would take it now. */
    rest(50);
    OK(sigwait(&terminate, &signal));
    OK(cuMemAlloc_v2(&block, 111));
}

static void closes_every_descriptor(void) {
    use_device(0);
    UNTIL(size_of("run.vram") > 0);
    wait_until_recorded();
    for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
    int own = open("own.txt", O_WRONLY | O_CREAT, 0644);
    for (int descriptor = own + 1; descriptor < 64; descriptor++) dup2(own, descriptor);
    OK(cuMemAllocManaged(&block, 111, 1));
}

/* Counts on getting the descriptor that it has just closed. */
static void replaces_its_input(void) {
    use_device(0);
    wait_until_recorded();
    for (time_t until = time(NULL) + 2; time(NULL) < until;) {
        close(0);
        EXPECT(0, open("/dev/null", O_RDONLY));
    }
    OK(cuMemAlloc_v2(&block, 111));
}

static void *make_the_first_call(void *unused) {
    use_device(0);
    OK(cuMemAlloc_v2(&block, 111));
    return unused;
}

static void has_small_threads(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setstacksize(&attributes, 40 << 10));
    OK(pthread_setattr_default_np(&attributes));
    OK(pthread_create(&thread, NULL, make_the_first_call, NULL));
    OK(pthread_join(thread, NULL));
}

static void clears_its_environment(void) {
    clearenv();
    OK(chdir("/"));
    use_device(0);
    OK(cuMemAlloc_v2(&block, 111));
}

static void free_block(void) {
    OK(cuMemFree_v2(block));
}

static void frees_at_exit(void) {
    atexit(free_block);
    use_device(0);
    OK(cuMemAlloc_v2(&block, 111));
    OK(cuMemAlloc_v2(&block, 5));
}

static void *allocate(void *cancelled) {
    use_device(0);
    if (cancelled) pthread_cancel(pthread_self());
    OK(cuMemAllocManaged(&block, 111, 1));
    return NULL;
}

static void is_being_cancelled(void) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, allocate, "cancelled"));
    OK(pthread_join(thread, NULL));
}

static void ends_with_its_last_thread(void) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, allocate, NULL));
    pthread_exit(NULL);
}

static void loads_a_plugin(void) {
    EXPECT(1, dlopen("./plugin.so", RTLD_NOW) != NULL);
}

int main(int count, char **arguments) {
    SCENARIO(forks);
    SCENARIO(waits_for_a_signal);
    SCENARIO(closes_every_descriptor);
    SCENARIO(replaces_its_input);
    SCENARIO(has_small_threads);
    SCENARIO(clears_its_environment);
    SCENARIO(frees_at_exit);
    SCENARIO(is_being_cancelled);
    SCENARIO(ends_with_its_last_thread);
    SCENARIO(loads_a_plugin);
    return 1;
}
