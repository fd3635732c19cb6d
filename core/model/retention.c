#include "model/retention.h"

#include <stdlib.h>

static int compare_versions(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

size_t trb_versions_sort(int64_t *versions, size_t count) {
    qsort(versions, count, sizeof *versions, compare_versions);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (distinct == 0 || versions[i] != versions[distinct - 1])
            versions[distinct++] = versions[i];
    return distinct;
}

static bool is_checkpoint(const trb_retention *retention, int64_t version) {
    for (size_t i = 0; i < retention->modulus_count; i++)
        if (retention->moduli[i] != 0 && version % retention->moduli[i] == 0) return true;
    return false;
}

size_t trb_retention_select(const trb_retention *retention, int64_t *versions, size_t count) {
    size_t candidates = count > retention->keep_last ? count - retention->keep_last : 0;
    size_t selected = 0;
    for (size_t i = 0; i < candidates; i++)
        if (!is_checkpoint(retention, versions[i])) versions[selected++] = versions[i];
    return selected;
}
