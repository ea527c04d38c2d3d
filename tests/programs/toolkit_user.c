/* Calls the CUDA runtime as the host side of a kernel does. With an argument, it also calls a
   function that is not simulated. */
#include "driver.h"

typedef struct {
    unsigned x, y, z;
} Dimensions;

int cudaMalloc(void **, size_t);
int cudaMallocAsync(void **, size_t, Handle);
int cudaFreeAsync(void *, Handle);
int cudaMemset(void *, int, size_t);
int cudaMemcpy(void *, const void *, size_t, int);
int cudaSetDevice(int);
int cudaGetDevice(int *);
int cudaGetLastError(void);
int cudaGraphClone(Handle *, Handle);
int cudaLaunchKernel(const void *, Dimensions, Dimensions, void **, size_t, Handle);
int __cudaPushCallConfiguration(Dimensions, Dimensions, size_t, Handle);
int __cudaPopCallConfiguration(Dimensions *, Dimensions *, size_t *, Handle *);

int main(int count, char **arguments) {
    void *block, *scratch;
    Dimensions grid, threads;
    size_t shared;
    Handle stream;
    int device, back;
    OK(cudaMalloc(&block, 3 * MIB)); /* site: block */
    OK(cudaMemset(block, -1, 4));
    OK(cudaMemcpy(&back, block, 4, 2));
    EXPECT(-1, back);
    OK(cudaMallocAsync(&scratch, MIB, NULL));
    OK(__cudaPushCallConfiguration((Dimensions){1, 2, 3}, (Dimensions){4, 5, 6}, 7, NULL));
    OK(__cudaPopCallConfiguration(&grid, &threads, &shared, &stream));
    EXPECT(3 + 4 + 7, grid.z + threads.x + shared);
    OK(cudaLaunchKernel(arguments, grid, threads, NULL, shared, stream));
    OK(cudaFreeAsync(scratch, NULL));

    EXPECT(101, cudaSetDevice(7));
    EXPECT(101, cudaGetLastError());
    OK(cudaGetLastError());
    OK(cudaSetDevice(1));
    OK(cudaGetDevice(&device));
    EXPECT(1, device);
    if (count > 1) REPEAT(attempt, 2) EXPECT(801, cudaGraphClone(&stream, NULL));
}
