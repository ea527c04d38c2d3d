/* Gets a signal just while its only thread is borrowed from a `read`, and prints how that ended. With an argument,
   the handler has SA_RESTART. */
#include "driver.h"

static volatile sig_atomic_t is_armed, was_handled;

/* `pthread_create` calls it. */
void *calloc(size_t count, size_t size) {
    extern void *__libc_calloc(size_t, size_t);
    if (is_armed) is_armed = 0, raise(SIGCHLD), raise(SIGWINCH);
    return __libc_calloc(count, size);
}

static void handle(int signal) { was_handled = 1; }

int main(int count, char **arguments) {
    use_device(0);
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = handle, .sa_flags = count > 1 ? SA_RESTART : 0}, NULL);
    dprintf(1, "ready\n");
    char byte;
    is_armed = 1;
    int result = read(0, &byte, 1);
    dprintf(1, "%s, handled %d done\n", result == 1 ? "read" : errno == EINTR ? "interrupted" : "failed", was_handled);
    while (read(0, &byte, 1) > 0) {}
}
