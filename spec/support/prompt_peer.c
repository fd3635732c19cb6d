/* A preloaded write that is followed by a pause, as on a busy machine. The peer's answer is then
   there before the caller has had to wait for it. */
#define _GNU_SOURCE // NOLINT: glibc's switch for RTLD_NEXT
#include <dlfcn.h>
#include <unistd.h>

enum { PAUSE_MICROSECONDS = 50000 };

ssize_t write(int descriptor, const void *bytes, size_t size) {
    __typeof__(write) *real = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "write");
    ssize_t written = real ? real(descriptor, bytes, size) : -1;
    usleep(PAUSE_MICROSECONDS);
    return written;
}
