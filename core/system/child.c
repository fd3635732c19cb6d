#include "system/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHUNK_BYTES = 16 * 1024, MAX_OUTPUT_BYTES = 1024 * 1024 };

extern char **environ;

static int spawn(trb_child *child, char *const *arguments, const int *writers) {
    posix_spawn_file_actions_t actions;
    int problem = posix_spawn_file_actions_init(&actions);
    if (problem) return problem;
    problem = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int i = 0; i < TRB_CHILD_STREAMS && !problem; i++)
        problem = posix_spawn_file_actions_adddup2(&actions, writers[i], STDOUT_FILENO + i);
    if (!problem)
        problem = posix_spawnp(&child->process, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

int trb_child_start(trb_child *child, char *const *arguments) {
    int writers[TRB_CHILD_STREAMS] = {-1, -1}, problem = 0;
    for (int i = 0; i < TRB_CHILD_STREAMS; i++) {
        int ends[2] = {-1, -1};
        if (pipe(ends) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0 ||
            fcntl(ends[0], F_SETFD, FD_CLOEXEC) != 0 || fcntl(ends[1], F_SETFD, FD_CLOEXEC) != 0)
            problem = errno;
        child->pipes[i] = ends[0];
        writers[i] = ends[1];
    }
    if (!problem) problem = spawn(child, arguments, writers);
    for (int i = 0; i < TRB_CHILD_STREAMS; i++) {
        close(writers[i]);
        if (problem) close(child->pipes[i]);
    }
    if (problem) child->process = 0;
    return problem;
}

static void drain(int *pipe_end, trb_buffer *output) {
    while (*pipe_end >= 0) {
        char *room =
            output->size < MAX_OUTPUT_BYTES ? trb_buffer_reserve(output, CHUNK_BYTES) : NULL;
        ssize_t size = room ? read(*pipe_end, room, CHUNK_BYTES) : 0;
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size > 0) {
            output->size += (size_t)size;
        } else {
            close(*pipe_end);
            *pipe_end = -1;
        }
    }
}

bool trb_child_read(trb_child *child) {
    for (int i = 0; i < TRB_CHILD_STREAMS; i++) drain(&child->pipes[i], &child->output[i]);
    return child->pipes[0] < 0 && child->pipes[1] < 0;
}

void trb_child_free(trb_child *child) {
    if (child->process == 0) return;
    /* The host may have reaped it, as nginx does, and its id may be another's by now. */
    if (waitpid(child->process, NULL, WNOHANG) == 0 && kill(child->process, SIGKILL) == 0)
        waitpid(child->process, NULL, 0);
    for (int i = 0; i < TRB_CHILD_STREAMS; i++) {
        if (child->pipes[i] >= 0) close(child->pipes[i]);
        trb_buffer_wipe(&child->output[i]);
    }
    child->process = 0;
}
