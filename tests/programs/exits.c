/* Programs that call `exit` from a signal handler, one for each argument. Each ends with status 7, and
   leaves 111 bytes live. Link with -rdynamic. */
#include "waiting.h"
#include <sys/time.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static __thread int holds_malloc_lock;
static _Atomic int is_malloc_locked;
static int has_one_lock;

/* Stands for an allocator's lock, which the interrupted thread will never release. */
static void take_malloc_lock(void) {
    if (holds_malloc_lock) write(2, "the exiting thread called malloc\n", 33), _exit(99);
    while (has_one_lock && is_malloc_locked) pause();
}

void *malloc(size_t size) { return take_malloc_lock(), __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return take_malloc_lock(), __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return take_malloc_lock(), __libc_realloc(block, size); }
void free(void *block) {
    if (block) take_malloc_lock(), __libc_free(block);
}

static void leave(int signal) {
    exit(7);
}

static void interrupt_malloc(void) {
    is_malloc_locked = holds_malloc_lock = 1;
    raise(SIGALRM);
}

static void work(void) {
    long value = 0;
    Pointer block = ALLOC(8);
    OK(cuMemcpyHtoD_v2(block, &value, sizeof value));
    FREE(block);
}

static void begin(void) {
    use_device(0);
    ALLOC(111);
    work();
}

static void in_malloc(void) {
    begin();
    wait_until_recorded();
    work();
    interrupt_malloc();
}

static void *interrupt_malloc_here(void *unused) {
    return interrupt_malloc(), unused;
}

static void on_a_thread_without_cuda(void) {
    pthread_t thread;
    begin();
    work();
    OK(pthread_create(&thread, NULL, interrupt_malloc_here, NULL));
    OK(pthread_join(thread, NULL));
}

/* As with MALLOC_ARENA_MAX=1: no other thread can allocate either. */
static void in_the_only_arena(void) {
    has_one_lock = 1;
    in_malloc();
}

static void before_using_cuda(void) {
    interrupt_malloc();
}

static Pointer freed_at_exit;

static void free_at_exit(void) {
    OK(cuMemFree_v2(freed_at_exit));
}

static void in_the_driver(void) {
    PLAIN(111);
    PLAIN(13);
}

static void in_the_driver_and_frees_at_exit(void) {
    freed_at_exit = PLAIN(5);
    atexit(free_at_exit);
    in_the_driver();
}

/* Each path is a stack of its own, so the recorder is often on a slow path. */
__attribute__((noinline)) static void work_under(unsigned path) {
    static volatile int turns[2];
    if (path <= 1) work();
    else if (path % 2) work_under(path / 2), turns[0]++;
    else work_under(path / 2), turns[1]++;
}

static void *do_nothing(void *unused) {
    return unused;
}

/* The signal finds this thread in glibc's own malloc, in a hook, or in the driver. */
static void at_any_moment(void) {
    static void *blocks[64];
    pthread_t thread;
    /* glibc locks its arenas only once there has been a second thread. */
    OK(pthread_create(&thread, NULL, do_nothing, NULL));
    begin();
    srand(atoi(getenv("SEED")));
    int mallocs = rand() % 2 ? 300 : 0, paths = rand() % 2 ? 1 << 16 : 1;
    OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1 + rand() % 15000}, NULL));
    for (;;) {
        work_under(rand() % paths);
        REPEAT(turn, mallocs) free(blocks[turn % 64]), blocks[turn % 64] = malloc(1500 + rand() % 30000);
    }
}

int main(int count, char **arguments) {
    signal(SIGALRM, leave);
    SCENARIO(in_malloc);
    SCENARIO(on_a_thread_without_cuda);
    SCENARIO(in_the_only_arena);
    SCENARIO(before_using_cuda);
    SCENARIO(in_the_driver);
    SCENARIO(in_the_driver_and_frees_at_exit);
    SCENARIO(at_any_moment);
    return 1;
}
