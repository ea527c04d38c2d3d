/* Keeps threads busy in malloc, dlopen, fork, CUDA, vector arithmetic and waits until its standard input ends. Each
   checks its own results, and any that is wrong ends the process. For each line, it waits until every thread has
   made progress, and prints its resident KiB, mappings, descriptors and threads. */
#include "driver.h"
#include <dirent.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (dprintf(2, "line %d: not %s\n", __LINE__, #condition), _exit(1)))

static Handle context;
static atomic_int is_over;
static atomic_long ticks;

static void use_malloc(unsigned round) {
    unsigned char *blocks[32];
    for (int index = 0; index < 32; index++) blocks[index] = memset(malloc(16 << (round + index) % 13), index, 16);
    for (int index = 0; index < 32; index++) REQUIRE(blocks[index][15] == index), free(blocks[index]);
}

static void use_dlopen(unsigned round) {
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    REQUIRE(library && dlsym(library, "ns_get16") && !dlerror() && !dlclose(library));
}

static void use_fork(unsigned round) {
    int status;
    pid_t child = fork();
    if (!child) use_malloc(round), _exit(round % 100);
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == round % 100);
}

static void use_cuda(unsigned round) {
    Pointer plain, pooled;
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc_v2(&plain, 4096 + round % 7));
    OK(cuMemAllocAsync(&pooled, 4096, NULL));
    REQUIRE(plain != pooled);
    OK(cuMemFreeAsync(pooled, NULL));
    OK(cuMemFree_v2(plain));
}

/* On the simulator, nearly all of this is system calls. */
static void use_pages(unsigned round) {
    OK(cuCtxSetCurrent(context));
    OK(cuMemFree_v2(PLAIN(2 * MIB)));
}

/* Its sums live in registers and in the red zone, and its errno has to last too. */
static void use_registers(unsigned round) {
    typedef double Vector __attribute__((vector_size(32)));
    volatile long in_red_zone = 0;
    Vector sum = {0}, step = {1, 2, 3, round % 9};
    long double wide = 0;
    *(volatile int *)&errno = EDOM;
    for (int index = 0; index < 100000; index++) sum += step, wide += 1, in_red_zone += index & 1;
    REQUIRE(sum[0] == 1e5 && sum[2] == 3e5 && sum[3] == 1e5 * (round % 9) && wide == 1e5 && in_red_zone == 50000);
    REQUIRE(*(volatile int *)&errno == EDOM);
}

/* A timer's signal goes to this thread alone, which has to keep its mask. */
static void use_signals(unsigned round) {
    sigset_t mask;
    sigemptyset(&mask), sigaddset(&mask, SIGALRM);
    if (!round) pthread_sigmask(SIG_UNBLOCK, &mask, NULL);
    for (long before = ticks; ticks == before;) use_registers(round);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    REQUIRE(!sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGTERM));
}

static void use_sleep(unsigned round) {
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    REQUIRE(!usleep(20000));
    clock_gettime(CLOCK_MONOTONIC, &after);
    REQUIRE((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 20000000);
}

static void use_epoll(unsigned round) {
    static int set;
    struct epoll_event event;
    REQUIRE(epoll_wait(set = set ?: epoll_create1(0), &event, 1, 20) == 0);
}

/* A stop would cut each of these short. A child has the other end. */
static int with_child(void (*work)(int)) {
    int ends[2];
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    /* If two children kept each other's ends, neither would see the parent go. */
    if (!fork()) dup2(ends[1], 3), closefrom(4), work(3), _exit(0);
    return close(ends[1]), ends[0];
}

static char large[8 * MIB];
static void drain(int end) { while (read(end, large, MIB) > 0) {} }
static void trickle(int end) { while (write(end, large, 1) == 1) usleep(20000); }

static void use_write(unsigned round) {
    static int end;
    REQUIRE(write(end = end ?: with_child(drain), large, sizeof large) == sizeof large);
}

static void use_waitall(unsigned round) {
    static int end;
    REQUIRE(recv(end = end ?: with_child(trickle), large, 5, MSG_WAITALL) == 5);
}

static void use_urandom(unsigned round) {
    static int device;
    REQUIRE(read(device = device ?: open("/dev/urandom", O_RDONLY), large, sizeof large) == sizeof large);
}

static void use_getrandom(unsigned round) {
    REQUIRE(getrandom(large, sizeof large, 0) == sizeof large);
}

/* Its small writes bring the mean size of its calls down. */
static void use_records(unsigned round) {
    static int sink;
    use_urandom(round);
    for (int record = 0; record < 8192; record++) REQUIRE(write(sink = sink ?: open("/dev/null", O_WRONLY), large, 16) == 16);
}

/* Nothing that it does for the first second tells of its next transfer. */
static void use_result(unsigned round) {
    static int end;
    end = end ?: with_child(drain);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC && !is_over;) memset(large, round, sizeof large);
    REQUIRE(send(end, large, sizeof large, 0) == sizeof large);
}

/* Threads in the background, which the recorder's should not take after. */
static void use_niced(unsigned round) {
    REQUIRE(!setpriority(PRIO_PROCESS, gettid(), 19)), usleep(200000);
}

static void use_idle(unsigned round) {
    REQUIRE(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0})), usleep(200000);
}

static void use_pinned(unsigned round) {
    cpu_set_t processors = {0};
    CPU_SET(sched_getcpu(), &processors);
    REQUIRE(!sched_setaffinity(0, sizeof processors, &processors)), usleep(200000);
}

static struct Job {
    const char *name;
    void (*work)(unsigned);
    atomic_uint rounds;
    pthread_t thread;
} jobs[] = {
    {"niced", use_niced}, {"idle", use_idle}, {"pinned", use_pinned},
    {"malloc", use_malloc}, {"dlopen", use_dlopen},   {"fork", use_fork},   {"cuda", use_cuda},   {"cuda", use_cuda},
    {"registers", use_registers}, {"signals", use_signals}, {"sleep", use_sleep}, {"epoll", use_epoll},
    {"write", use_write}, {"waitall", use_waitall}, {"urandom", use_urandom}, {"pages", use_pages},
    {"getrandom", use_getrandom}, {"records", use_records}, {"result", use_result},
};
#define EACH_JOB for (struct Job *job = jobs; job < jobs + sizeof jobs / sizeof *jobs; job++)

static void *run(void *argument) {
    for (struct Job *job = argument; !is_over; job->rounds++) job->work(job->rounds);
    return NULL;
}

static void tick(int signal) { ticks++; }

static long entries(const char *path) {
    long count = -2;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

static void print_state(void) {
    long pages = 0, mappings = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(fscanf(file, "%*d %ld", &pages) == 1), fclose(file);
    file = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(file)) != EOF;) mappings += byte == '\n';
    fclose(file);
    printf("%ld %ld %ld %ld done\n", pages * getpagesize() / 1024, mappings, entries("/proc/self/fd"), entries("/proc/self/task"));
}

/* It waits in a handler, where no thread may be borrowed, so that one of the busy ones has to be. */
static void answer(int signal) {
    printf("ready\n");
    for (char byte; read(0, &byte, 1) == 1;) {
        EACH_JOB for (unsigned before = job->rounds; job->thread && job->rounds < before + 2;) usleep(1000);
        print_state();
    }
}

/* The argument lists the jobs to run. */
int main(int count, char **arguments) {
    closefrom(3);
    setvbuf(stdout, NULL, _IONBF, 0);
    context = use_device(0);
    sigset_t alarm;
    sigemptyset(&alarm), sigaddset(&alarm, SIGALRM), pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, tick), signal(SIGUSR1, answer);
    /* In step with the kernel's tick, the signals could have all of their thread's time counted as the kernel's. */
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 487}, {0, 487}}, NULL);
    EACH_JOB if (strstr(arguments[1], job->name)) REQUIRE(!pthread_create(&job->thread, NULL, run, job));
    raise(SIGUSR1);
    is_over = 1;
    EACH_JOB if (job->thread) pthread_join(job->thread, NULL);
    printf("every result was right\n");
}
