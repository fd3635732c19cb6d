/* Which versions a prune keeps. */
#ifndef TRB_RETENTION_H
#define TRB_RETENTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const int64_t *moduli; /* a version divisible by a nonzero one is kept */
    size_t modulus_count;
    size_t keep_last; /* so are this many of the highest */
} trb_retention;

/* Sorts ascending, drops repeats, and returns how many versions are left. */
size_t trb_versions_sort(int64_t *versions, size_t count);

/* Moves the versions that are to go to the front of `versions`, which is sorted, lowest first.
 * Returns how many they are. */
size_t trb_retention_select(const trb_retention *retention, int64_t *versions, size_t count);

#endif
