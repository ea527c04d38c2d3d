/* Memory that does not simply go with the call that names it. */
#include "driver.h"

static const Properties on_gpu = {1, 0, ON_DEVICE, 0};

static void virtual_memory(void) {
    Handle handles[3], retained;
    Pointer base;
    use_device(0);
    OK(cuMemAddressReserve(&base, 100 * GIB, 0, 0, 0));
    EXPECT(1, cuMemCreate(&retained, MIB, &on_gpu, 0));
    REPEAT(index, 3) {
        OK(cuMemCreate(&handles[index], 4 * MIB, &on_gpu, 0));
        OK(cuMemMap(base + index * 4 * MIB, 4 * MIB, 0, handles[index], 0));
        OK(cuMemRelease(handles[index]));
    }
    OK(cuMemRetainAllocationHandle(&retained, base + 9 * MIB));
    EXPECT(1, cuMemUnmap(base, 2 * MIB));
    OK(cuMemUnmap(base, 12 * MIB));
}

static void context_destruction(void) {
    Handle context, array, stream, module, pool;
    Pointer block;
    void *host;
    static char page[4096];
    OK(cuInit(0));
    OK(cuCtxCreate_v2(&context, 0, 0));
    PLAIN(1000);
    ALLOC(1);
    OK(cuMemAllocManaged(&block, 2000, 1));
    OK(cuMemAllocHost_v2(&host, 3000));
    OK(cuMemHostRegister_v2(page, sizeof page, 0));
    OK(cuArrayCreate_v2(&array, &(Shape){10, 10, 0x10, 2}));
    OK(cuStreamCreate(&stream, 0));
    OK(cuModuleLoadData(&module, ""));
    OK(cuCtxDestroy_v2(context));

    use_device(0), use_device(0);
    PLAIN(4000);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    PLAIN(5000);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    use_device(0);
    PLAIN(6000);
    OK(cuDevicePrimaryCtxReset(0));

    use_device(0);
    PLAIN(20);
    OK(cuArrayCreate_v2(&array, &(Shape){300, 0, 0x01, 1}));
    OK(cuArrayDestroy(array));
    OK(cuMemHostRegister_v2(page, 100, 0));
    OK(cuMemHostUnregister(page));
    OK(cuMemPoolCreate(&pool, &on_gpu));
    OK(cuMemAllocFromPoolAsync(&block, 300, pool, NULL));
    OK(cuMemPoolDestroy(pool));
    REPEAT(index, 3) OK(cuStreamCreate(&stream, 0)); /* site: streams */
    OK(cuStreamDestroy_v2(stream));
}

static void graphs(void) {
    Handle stream, joined, event, graph, executable;
    Pointer scratch, output;
    use_device(0);
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamCreate(&joined, 0));
    OK(cuEventCreate(&event, 0));
    OK(cuStreamBeginCapture_v2(stream, 2));
    ALLOC(1);
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(joined, event, 0));
    OK(cuMemAllocAsync(&scratch, 5000, joined));
    OK(cuMemAllocAsync(&output, 200, stream)); /* site: captured */
    OK(cuMemFreeAsync(scratch, joined));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, AUTO_FREE));
    OK(cuGraphDestroy(graph));
    REPEAT(launch, 10) OK(cuGraphLaunch(executable, stream));
    OK(cuGraphExecDestroy(executable));
}

static void exports(void) {
    IpcHandle handle;
    use_device(0);
    OK(cuIpcGetMemHandle(&handle, PLAIN(7000)));
    fwrite(&handle, sizeof handle, 1, stdout);
}

static void imports(void) {
    IpcHandle handle;
    Pointer first, second;
    EXPECT(1, fread(&handle, sizeof handle, 1, stdin));
    use_device(0);
    OK(cuIpcOpenMemHandle_v2(&first, handle, 1));
    OK(cuIpcOpenMemHandle_v2(&second, handle, 1));
    EXPECT(first, second);
    OK(cuIpcCloseMemHandle(first));
}

int main(int count, char **arguments) {
    SCENARIO(virtual_memory); SCENARIO(context_destruction); SCENARIO(graphs); SCENARIO(exports); SCENARIO(imports);
    return count;
}
