/* Another program, started without a shell, whose output is read without blocking. */
#ifndef TRB_CHILD_H
#define TRB_CHILD_H

#include <sys/types.h>

#include "support/buffer.h"

enum { TRB_CHILD_STREAMS = 2 }; /* its standard output, and its standard error */

/* Zero-initialized has not been started. */
typedef struct {
    pid_t process;
    int pipes[TRB_CHILD_STREAMS]; /* negative once ended */
    trb_buffer output[TRB_CHILD_STREAMS];
} trb_child;

/* `arguments` ends with NULL, and its first is looked for on the PATH. Returns 0 or an errno. */
int trb_child_start(trb_child *child, char *const *arguments);

/* Takes in what has been written. True once both streams have ended, or have passed 1 MiB. */
bool trb_child_read(trb_child *child);

/* Kills it if it is still running, and wipes its output. */
void trb_child_free(trb_child *child);

#endif
