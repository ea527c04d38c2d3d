/* A driver that needs no memory of its own, so that only the recorder can run out. */
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuMemFree_v2(long block) { return 0; }

int cuMemAlloc_v2(long *block, long size) {
    static long next = 1l << 40;
    if (size > 1l << 39) return 2;
    *block = __atomic_fetch_add(&next, size, __ATOMIC_RELAXED);
    return 0;
}
