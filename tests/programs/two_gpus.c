/* Known figures for the viewer: an hour on two GPUs, with a spike of one microsecond. */
#include "driver.h"
#include <sys/syscall.h>
#include <time.h>

static _Atomic long long now_ns;

/* Link with -rdynamic. Events are timed by CLOCK_BOOTTIME, which moves only when it is told to. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    *time = (struct timespec){now_ns / 1000000000, now_ns % 1000000000};
    return clock == CLOCK_BOOTTIME ? 0 : syscall(SYS_clock_gettime, clock, time);
}

int main(int count, char **arguments) {
    use_device(1);
    ALLOC(300 * MIB); /* site: second */
    use_device(0);
    ALLOC(atoi(arguments[1]) * MIB); /* site: weights */
    REPEAT(second, 3600) {
        now_ns += 1000000000;
        Pointer scores = ALLOC(second == 2700 ? 900 * MIB : second == 900 ? 50 * MIB : MIB); /* site: scores */
        now_ns += 1000;
        FREE(scores); /* site: free */
    }
    Pointer refused;
    EXPECT(OUT_OF_MEMORY, cuMemAllocAsync(&refused, 500 * GIB, NULL)); /* site: refused */
}
