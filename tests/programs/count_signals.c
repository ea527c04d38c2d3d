/* Exits with the number of times that it got SIGINT, shortly after the first. */
#include "driver.h"

static volatile sig_atomic_t received;

static void count(int signal) {
    received += signal == SIGINT;
}

int main(void) {
    signal(SIGINT, count);
    puts("ready");
    fflush(stdout);
    while (!received) usleep(1000);
    for (int pause = 0; pause < 30; pause++) usleep(10000);
    return received;
}
