/* Grows its buffers for the first request, and then only launches, copies and waits. It frees nothing. */
#include "driver.h"

int cuModuleGetFunction(Handle *, Handle, const char *);

int main(void) {
    Handle module, kernel;
    Pointer buffers[24];
    char prompt[64] = {0};
    use_device(0);
    OK(cuModuleLoadData(&module, ".version 8.0\n.target sm_80\n"));
    OK(cuModuleGetFunction(&kernel, module, "step"));
    REPEAT(request, 250) {
        REPEAT(batch, 24) {
            if (request == 0) buffers[batch] = PLAIN(16 * MIB); /* site: pool */
            OK(cuMemcpyHtoD_v2(buffers[batch], prompt, sizeof prompt));
            REPEAT(layer, 3) OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        }
        OK(cuCtxSynchronize());
        usleep(1000);
    }
}
