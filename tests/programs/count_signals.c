/* Exits with the number of times that it got SIGINT before SIGTERM. */
#include "driver.h"

int main(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGTERM);
    OK(pthread_sigmask(SIG_BLOCK, &awaited, NULL));
    puts("ready");
    fflush(stdout);
    for (int interrupts = 0, signal;; interrupts++) {
        OK(sigwait(&awaited, &signal));
        if (signal == SIGTERM) return interrupts;
    }
}
