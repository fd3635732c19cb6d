/* qsort takes a third of an encoder's time here: most objects are tiny, and the names in a large
 * one share a prefix. So this is a merge sort on eight bytes of each name, taken as a number. */
#include "json/members.h"

enum { MOST_TO_INSERT = 12 };

static size_t shared_prefix(const trb_json_member *members, size_t count) {
    trb_text first = members[0].name;
    for (size_t i = 1; i < count && first.size > 0; i++) {
        trb_text name = members[i].name;
        size_t same = 0;
        while (same < first.size && same < name.size && name.data[same] == first.data[same]) same++;
        first.size = same;
    }
    return first.size;
}

static inline uint64_t big_endian_32(const unsigned char *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

/* The first eight bytes, padded with zeros. The pieces of a shorter name overlap. */
static inline uint64_t rank_of(trb_text name) {
    const unsigned char *bytes = (const unsigned char *)name.data;
    size_t size = name.size < 8 ? name.size : 8;
    if (size >= 4)
        return big_endian_32(bytes) << 32 | big_endian_32(bytes + size - 4) << 8 * (8 - size);
    uint64_t rank = 0;
    for (size_t i = 0; i < size; i++) rank |= (uint64_t)bytes[i] << 8 * (7 - i);
    return rank;
}

static inline bool precedes(const trb_json_member *a, const trb_json_member *b) {
    if (a->rank != b->rank) return a->rank < b->rank;
    bool is_shorter = a->name.size < b->name.size;
    int order = memcmp(a->name.data, b->name.data, is_shorter ? a->name.size : b->name.size);
    return order != 0 ? order < 0 : is_shorter;
}

static inline void insertion_sort(trb_json_member *members, size_t count) {
    for (size_t i = 1; i < count; i++) {
        trb_json_member member = members[i];
        size_t at = i;
        for (; at > 0 && precedes(&member, &members[at - 1]); at--) members[at] = members[at - 1];
        members[at] = member;
    }
}

static void merge_sort(trb_json_member *members, size_t count, trb_json_member *spare) {
    if (count <= MOST_TO_INSERT) {
        insertion_sort(members, count);
        return;
    }
    size_t half = count / 2, left = 0, right = half;
    merge_sort(members, half, spare);
    merge_sort(members + half, count - half, spare);
    memcpy(spare, members, half * sizeof *members);
    for (trb_json_member *next = members; left < half; next++)
        *next = right < count && precedes(&members[right], &spare[left]) ? members[right++]
                                                                         : spare[left++];
}

void trb_json_sort_members(trb_json_member *members, size_t count, trb_json_member *spare) {
    size_t skipped = count > MOST_TO_INSERT ? shared_prefix(members, count) : 0;
    for (size_t i = 0; i < count; i++)
        members[i].rank = rank_of(trb_text_after(members[i].name, skipped));
    if (count > MOST_TO_INSERT) merge_sort(members, count, spare);
    else insertion_sort(members, count);
}
