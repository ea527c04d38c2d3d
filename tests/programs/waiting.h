/* Ways to wait for the recorder that hold on a busy machine, where a plain sleep does not. */
#pragma once
#include "driver.h"
#include <dirent.h>
#include <sys/stat.h>

/* Polls `condition`, and fails the program if it is still false after a minute or more. */
#define UNTIL(condition) \
    for (int tries_ = 0; !(condition); usleep(1000)) { \
        if (++tries_ == 60000) fprintf(stderr, "%s:%d: gave up on %s\n", __FILE__, __LINE__, #condition), _exit(99); \
    }

/* Zero if there is no such file. */
static inline long size_of(const char *path) {
    struct stat file;
    return stat(path, &file) ? 0 : file.st_size;
}

/* False while another thread of this process is running, or is waiting for a core or for the disk. */
static inline int other_threads_are_asleep(void) {
    DIR *threads = opendir("/proc/self/task");
    int busy = 0;
    for (struct dirent *thread; (thread = readdir(threads));) {
        char path[64], status[256] = "";
        int id = atoi(thread->d_name);
        snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
        int file = id == gettid() ? -1 : open(path, O_RDONLY);
        if (file < 0) continue;
        const char *name_end = read(file, status, sizeof status - 1) > 0 ? strrchr(status, ')') : NULL;
        busy += name_end && (name_end[2] == 'R' || name_end[2] == 'D');
        close(file);
    }
    closedir(threads);
    return !busy;
}

/* Sleeps, and then waits until the recorder's threads have done the work that fell due meanwhile.
   So they get as far as they would on an idle machine, and no further. The program's own threads
   must be idle. */
static inline void rest(int milliseconds) {
    usleep(milliseconds * 1000);
    /* Twice, since one thread may hand work to another that was looked at before it. */
    UNTIL(other_threads_are_asleep() && other_threads_are_asleep());
}

/* The recorder promises that a kill loses only the last 100 ms. */
static inline void wait_until_recorded(void) {
    rest(100);
}
