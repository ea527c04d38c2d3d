/* Things that go wrong around a recording, one for each argument. Each leaves 111 bytes live, and
   checks its own results. Link with -rdynamic. */
#include "waiting.h"
#include <alloca.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

static _Atomic long room = -1;
static _Atomic int refused_writes, churning_threads, is_stopping;

/* A disk with `room` bytes left for the recording, unless that is negative. */
ssize_t write(int descriptor, const void *bytes, size_t count) {
    struct stat written, recording;
    if (room >= 0 && !fstat(descriptor, &written) && !stat("run.vram", &recording) && written.st_ino == recording.st_ino) {
        if (room == 0) return refused_writes++, errno = ENOSPC, -1;
        room -= count = count < room ? count : room;
    }
    return syscall(SYS_write, descriptor, bytes, count);
}

static void round_trip(long value) {
    long back;
    Pointer block = ALLOC(8 + value % 4096);
    OK(cuMemcpyHtoD_v2(block, &value, sizeof value));
    OK(cuMemcpyDtoH_v2(&back, block, sizeof back));
    EXPECT(value, back);
    FREE(block);
}

static void work(void) {
    REPEAT(round, 100) round_trip(rand());
}

static void work_until_recorded(void) {
    REPEAT(batch, 10) work();
    wait_until_recorded();
}

/* From here on the file has the 111 bytes, whatever happens. */
static void begin(void) {
    use_device(0);
    ALLOC(111);
    UNTIL(size_of("run.vram") > 0);
    wait_until_recorded();
}

static void fills_the_disk(void) {
    begin();
    room = 1000;
    UNTIL((work(), refused_writes > 0));
    work_until_recorded();
}

static void fills_the_disk_for_a_while(void) {
    fills_the_disk();
    room = -1;
    work_until_recorded();
}

static void loses_its_file(void) {
    begin();
    OK(unlink("run.vram"));
    work_until_recorded();
}

static void has_its_file_truncated(void) {
    begin();
    work_until_recorded();
    OK(truncate("run.vram", 0));
    work_until_recorded();
}

static void loses_its_folder(void) {
    char is_followed[64];
    snprintf(is_followed, sizeof is_followed, "ls -l /proc/%d/fd 2>&1 | grep -q run.vram", getppid());
    use_device(0);
    work_until_recorded();
    /* The launcher can tell of the file only if it has found it. */
    UNTIL(system(is_followed) == 0);
    OK(system("rm -r folder"));
    work_until_recorded();
}

static void *repeat_while_cancelled(void *unused) {
    use_device(0);
    pthread_cancel(pthread_self());
    for (volatile int round = 0; round < 3; round++) round_trip(round);
    return unused;
}

static void repeats_a_stack_while_cancelled(void) {
    pthread_t thread;
    use_device(0);
    ALLOC(111);
    OK(pthread_create(&thread, NULL, repeat_while_cancelled, NULL));
    OK(pthread_join(thread, NULL));
}

static char *depth;

/* Whoever calls it, the driver is called at the same depth. */
__attribute__((noinline)) static void allocate_at_depth(void) {
    volatile char *padding = alloca((char *)__builtin_frame_address(0) - depth);
    round_trip(1);
    padding[0] = 0;
}

__attribute__((noinline)) static void allocate_under_frames(int count) {
    volatile char frame[512];
    count ? allocate_under_frames(count - 1) : allocate_at_depth();
    frame[0] = 0;
}

__attribute__((noinline)) static void allocate_under_a_guard_page(void) {
    char buffer[32768], *guard = (char *)(((size_t)buffer + 4095) & ~4095ul);
    OK(mprotect(guard, 4096, PROT_NONE));
    allocate_at_depth();
    OK(mprotect(guard, 4096, PROT_READ | PROT_WRITE));
}

/* The guard page is where another stack had its return addresses. */
static void guards_part_of_its_stack(void) {
    begin();
    depth = (char *)__builtin_frame_address(0) - 100000;
    for (volatile int round = 0; round < 3; round++) allocate_under_frames(100);
    allocate_under_a_guard_page();
}

static void has_its_file_made_read_only(void) {
    begin();
    OK(chmod("run.vram", 0444));
    work_until_recorded();
}

static void *churn(void *unused) {
    use_device(0);
    round_trip(0);
    churning_threads++;
    while (!is_stopping) round_trip(rand());
    return unused;
}

static pthread_t threads[3];

static void begin_churning(void) {
    begin();
    REPEAT(index, 3) OK(pthread_create(&threads[index], NULL, churn, NULL));
    UNTIL(churning_threads == 3);
}

static void is_killed(void) {
    begin_churning();
    checkpoint();
}

static void aborts(void) {
    begin_churning();
    /* Room for many thousands of events. */
    UNTIL(size_of("run.vram") > 64 * KIB);
    abort();
}

static void exits_while_threads_allocate(void) {
    begin_churning();
    REPEAT(batch, 5) work(), usleep(10000);
}

static void forks_while_threads_allocate(void) {
    begin_churning();
    REPEAT(round, 30) {
        int status;
        pid_t child = fork();
        if (child == 0 && round % 3 == 0) execlp("sh", "sh", "-c", "exit 7", NULL);
        if (child == 0) exit(round % 3 == 1 || dlopen("libm.so.6", RTLD_NOW) ? 7 : 1);
        EXPECT(child, waitpid(child, &status, 0));
        EXPECT(7 << 8, status);
    }
    is_stopping = 1;
    REPEAT(index, 3) OK(pthread_join(threads[index], NULL));
}

static pthread_key_t key;

/* It asks to be run again, so it also runs after the recorder's own destructor. */
static void destroy(void *rounds) {
    ALLOC(1); /* site: destructor */
    if ((long)rounds > 1) pthread_setspecific(key, (void *)((long)rounds - 1));
}

static void *end_at_once(void *unused) {
    use_device(0);
    round_trip(1);
    pthread_setspecific(key, (void *)3);
    return unused;
}

static void allocates_in_thread_destructors(void) {
    OK(pthread_key_create(&key, destroy));
    REPEAT(index, 37) {
        OK(pthread_create(&threads[0], NULL, end_at_once, NULL));
        OK(pthread_join(threads[0], NULL));
    }
}

static void unloads_libraries(void) {
    use_device(0);
    REPEAT(round, 6) {
        void *library = dlopen(round % 2 ? "./second.so" : "./first.so", RTLD_NOW);
        ((void (*)(void))dlsym(library, "allocate"))();
        OK(dlclose(library));
    }
}

__attribute__((noinline)) static long descend(int depth) {
    volatile long kept = depth ? descend(depth - 1) : ALLOC(37) > 0; /* site: deep */
    return kept + 1;
}

static void recurses(void) {
    use_device(0);
    REPEAT(round, 3) EXPECT(5002 + round, descend(5000 + round));
}

static ucontext_t scheduler, coroutine;

static void allocate_and_yield(void) {
    for (;;) {
        ALLOC(37); /* site: coroutine */
        OK(swapcontext(&coroutine, &scheduler));
    }
}

static void switches_stacks(void) {
    use_device(0);
    OK(getcontext(&coroutine));
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB};
    makecontext(&coroutine, allocate_and_yield, 0);
    REPEAT(round, 3) {
        OK(swapcontext(&scheduler, &coroutine));
        round_trip(round);
    }
}

static void runs_out_of_memory(void) {
    Pointer refused;
    begin();
    REPEAT(round, 100) EXPECT(OUT_OF_MEMORY, cuMemAlloc_v2(&refused, 999 * GIB));
    work_until_recorded();
}

int main(int count, char **arguments) {
    SCENARIO(fills_the_disk);
    SCENARIO(fills_the_disk_for_a_while);
    SCENARIO(loses_its_file);
    SCENARIO(has_its_file_made_read_only);
    SCENARIO(has_its_file_truncated);
    SCENARIO(loses_its_folder);
    SCENARIO(repeats_a_stack_while_cancelled);
    SCENARIO(guards_part_of_its_stack);
    SCENARIO(is_killed);
    SCENARIO(aborts);
    SCENARIO(exits_while_threads_allocate);
    SCENARIO(forks_while_threads_allocate);
    SCENARIO(allocates_in_thread_destructors);
    SCENARIO(unloads_libraries);
    SCENARIO(recurses);
    SCENARIO(switches_stacks);
    SCENARIO(runs_out_of_memory);
    return 1;
}
