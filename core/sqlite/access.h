/* Why this process may not write a SQLite file. */
#ifndef TRB_SQLITE_ACCESS_H
#define TRB_SQLITE_ACCESS_H

#include "support/error.h"

#include <stdbool.h>

/* If the file, its log or its folder is closed to this user, fails with `code` and words that name
 * the owner and the remedy. Otherwise it returns false. */
bool trb_sqlite_explain_access(const char *path, trb_status code, trb_error *error);

#endif
