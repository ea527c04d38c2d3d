/* Programs that run short of memory, descriptors or privileges, one for each argument. Each prints "done". */
#include "waiting.h"
#include <sys/mman.h>
#include <sys/resource.h>

static void set_limit(int resource, rlim_t limit) {
    OK(setrlimit(resource, &(struct rlimit){limit, limit}));
}

/* Like `ulimit -v`, with `room` more than the process has now. */
static void leave_room(long room) {
    long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    EXPECT(1, fscanf(sizes, "%ld", &pages));
    fclose(sizes);
    set_limit(RLIMIT_AS, pages * getpagesize() + room);
}

/* These are for a driver that itself needs no memory. */
static void allocate(long blocks) {
    REPEAT(block, blocks) PLAIN(512);
}

__attribute__((noinline)) static void allocate_under(unsigned path) {
    static volatile int turns[2];
    if (path <= 1) allocate(1);
    else if (path % 2) allocate_under(path / 2), turns[0]++;
    else allocate_under(path / 2), turns[1]++;
}

static void begin(void) {
    allocate(1);
    UNTIL(size_of("run.vram") > 0);
    wait_until_recorded();
}

static void keeps_many_blocks(void) {
    begin();
    leave_room(64 * MIB);
    allocate(3000000);
    wait_until_recorded();
    /* The recorder has not kept the room for itself. */
    EXPECT(1, mmap(NULL, 48 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

/* Each thread that calls malloc costs 64 MiB of addresses. Only the one that asks NVML has to. */
static void has_a_limit_from_the_start(void) {
    leave_room(400 * MIB);
    begin();
    EXPECT(1, mmap(NULL, 260 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

/* The recorder gets no warning. */
static void takes_all_memory_at_once(void) {
    begin();
    leave_room(GIB);
    for (size_t size = GIB; size >= 4 * KIB; size /= 2) {
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    }
    REPEAT(path, 5000) allocate_under(path);
    allocate(500000);
    usleep(100000);
}

static void has_no_memory_from_the_start(void) {
    leave_room(2 * MIB);
    allocate(1000);
}

/* Makes more than a cap of 1 MiB can hold, with the driver's books to compare against. */
static void churn(void) {
    REPEAT(batch, 12) {
        REPEAT(block, 12000) FREE(ALLOC(1 + rand() % MIB));
        usleep(40000);
    }
}

static int descriptors[64], held;

/* The sampler may have one open for a moment, so this goes on for a while. */
static void take_every_descriptor(void) {
    set_limit(RLIMIT_NOFILE, 64);
    REPEAT(round, 100) {
        while ((descriptors[held] = dup(1)) >= 0) held++;
        usleep(500);
    }
}

static void give_descriptors_back(void) {
    while (held) close(descriptors[--held]);
}

static void begin_on_the_simulator(void) {
    use_device(0);
    ALLOC(111);
    UNTIL(size_of("run.vram") > 0);
    wait_until_recorded();
}

static void has_no_descriptor_for_a_while(void) {
    begin_on_the_simulator();
    take_every_descriptor();
    churn();
    give_descriptors_back();
    churn();
}

static void has_no_descriptor_at_first(void) {
    OK(cuInit(0));
    take_every_descriptor();
    use_device(0);
    ALLOC(111);
    churn();
    give_descriptors_back();
    churn();
}

static void closes_the_file_and_has_no_descriptor(void) {
    begin_on_the_simulator();
    for (int descriptor = 3; descriptor < 64; descriptor++) {
        struct stat open, recording;
        if (!fstat(descriptor, &open) && !stat("run.vram", &recording) && open.st_ino == recording.st_ino) dup2(1, descriptor);
    }
    take_every_descriptor();
    churn();
    give_descriptors_back();
    churn();
}

/* Only root can become another user. Anyone else loses the right to write to the folder. */
static void drops_its_privileges(void) {
    begin_on_the_simulator();
    OK(chmod("books", 0777));
    OK(geteuid() == 0 ? chmod(".", 0755) || setuid(65534) : chmod(".", 0555));
    churn();
    churn();
}

static void done(void) {
    write(1, "done\n", 5);
}

int main(int count, char **arguments) {
    atexit(done);
    SCENARIO(keeps_many_blocks);
    SCENARIO(has_a_limit_from_the_start);
    SCENARIO(takes_all_memory_at_once);
    SCENARIO(has_no_memory_from_the_start);
    SCENARIO(has_no_descriptor_for_a_while);
    SCENARIO(has_no_descriptor_at_first);
    SCENARIO(closes_the_file_and_has_no_descriptor);
    SCENARIO(drops_its_privileges);
    return 1;
}
