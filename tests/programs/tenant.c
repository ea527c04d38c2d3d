/* Holds its first argument's MiB on the first GPU until its input ends. The second says what else it does. */
#include "driver.h"
#include <poll.h>
#include <sys/prctl.h>

/* A launch brings it to the card. */
static void use_managed_memory(void) {
    Handle module, kernel;
    Pointer table;
    OK(cuMemAllocManaged(&table, 4 * GIB, 1));
    OK(cuModuleLoadData(&module, "code"));
    OK(cuModuleGetFunction(&kernel, module, "kernel"));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

int main(int count, char **arguments) {
    const char *habit = count > 2 ? arguments[2] : "";
    if (!strcmp(habit, "delegates") && fork()) return wait(NULL) < 0;
    use_device(0);
    PLAIN(atoi(arguments[1]) * MIB); /* site: weights */
    if (!strcmp(habit, "orphans") && fork()) _exit(0);
    if (!strcmp(habit, "orphans") && count > 3 && fork()) return wait(NULL) < 0;
    if (!strcmp(habit, "renames")) prctl(PR_SET_NAME, arguments[3]);
    if (!strcmp(habit, "manages")) use_managed_memory();
    puts("ready");
    fflush(stdout);
    while (!poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 20)) {
        if (strcmp(habit, "leaks")) continue;
        REPEAT(layer, 8) FREE(ALLOC(4096));
        PLAIN(4 * MIB); /* site: leak */
    }
}
