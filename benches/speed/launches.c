/* Launches kernels and does nothing else. It prints the nanoseconds of CPU time that a launch took. */
#include <stdio.h>
#include <time.h>

int cuMemAlloc_v2(unsigned long long *, size_t);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void *, void *);

#define LAUNCHES 50000000

int main(void) {
    unsigned long long block;
    struct timespec before, after;
    /* Recording begins here. */
    cuMemAlloc_v2(&block, 64);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    for (int launch = 0; launch < LAUNCHES; launch++) cuLaunchKernel(&block, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    printf("cpu: %f\n", ((after.tv_sec - before.tv_sec) * 1e9 + after.tv_nsec - before.tv_nsec) / LAUNCHES);
}
