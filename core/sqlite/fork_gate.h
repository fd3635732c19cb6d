/* Keeps a fork away from the library's own threads while they are inside SQLite. The child would
 * inherit mutexes that nobody unlocks, and a transaction that it would roll back under its parent.
 */
#ifndef TRB_SQLITE_FORK_GATE_H
#define TRB_SQLITE_FORK_GATE_H

#include <stdbool.h>

/* Call it before the first `enter`. False if the system had no room for the fork handlers. */
bool trb_fork_gate_install(void);

/* A fork waits until every thread has left. Any number may be inside. */
void trb_fork_gate_enter(void);
void trb_fork_gate_leave(void);

#endif
