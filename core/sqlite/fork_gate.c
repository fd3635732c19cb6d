#include "sqlite/fork_gate.h"

#include <pthread.h>

/* A fork that waits holds the turnstile, so that busy threads cannot keep it out for ever. */
static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t emptied = PTHREAD_COND_INITIALIZER;
static unsigned inside;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool is_installed;

static void before_fork(void) {
    pthread_mutex_lock(&turnstile);
    pthread_mutex_lock(&count_lock);
    while (inside > 0) pthread_cond_wait(&emptied, &count_lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&count_lock);
    pthread_mutex_unlock(&turnstile);
}

static void install(void) {
    is_installed = pthread_atfork(before_fork, after_fork, after_fork) == 0;
}

bool trb_fork_gate_install(void) { return pthread_once(&once, install) == 0 && is_installed; }

void trb_fork_gate_enter(void) {
    pthread_mutex_lock(&turnstile);
    pthread_mutex_lock(&count_lock);
    inside++;
    pthread_mutex_unlock(&count_lock);
    pthread_mutex_unlock(&turnstile);
}

void trb_fork_gate_leave(void) {
    pthread_mutex_lock(&count_lock);
    if (--inside == 0) pthread_cond_signal(&emptied);
    pthread_mutex_unlock(&count_lock);
}
