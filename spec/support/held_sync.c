/* Preloaded syncs that a spec controls, through files in the folder that HELD_SYNC names. Each sync
   adds a letter to "syncs": m on the main thread, and t on another. It then waits while "hold"
   exists, and fails if it can remove "fail". */
#define _GNU_SOURCE // NOLINT: glibc's switch for gettid
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATIENCE_MS = 30000 };

static int held_sync(void) {
    const char *path = getenv("HELD_SYNC");
    if (!path) abort();
    int folder = open(path, O_RDONLY | O_CLOEXEC);
    if (folder < 0) abort();
    int log = openat(folder, "syncs", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log < 0 || write(log, gettid() == getpid() ? "m" : "t", 1) != 1) abort();
    close(log);
    for (int waited = 0; faccessat(folder, "hold", F_OK, 0) == 0; waited++) {
        if (waited == PATIENCE_MS) abort(); /* the thread that would remove it is blocked */
        usleep(1000);
    }
    int fails = unlinkat(folder, "fail", 0) == 0;
    close(folder);
    errno = EIO;
    return fails ? -1 : 0;
}

int fsync(int fd) {
    (void)fd;
    return held_sync();
}

int fdatasync(int fildes) {
    (void)fildes;
    return held_sync();
}
