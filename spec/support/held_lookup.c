/* A preloaded getaddrinfo that answers only when told to. It creates the file that HELD_LOOKUP
   names, waits until the spec removes it, and then gives loopback for any name. */
#define _GNU_SOURCE // NOLINT: glibc's switch for RTLD_NEXT
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATIENCE_MS = 10000 };

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    (void)name;
    const char *marker = getenv("HELD_LOOKUP");
    if (!marker || close(creat(marker, 0600)) != 0) abort();
    for (int waited = 0; access(marker, F_OK) == 0; waited++) {
        if (waited == PATIENCE_MS) abort(); /* the thread that would remove it is blocked */
        usleep(1000);
    }
    __typeof__(getaddrinfo) *real = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real ? real("127.0.0.1", service, hints, found) : EAI_FAIL;
}
