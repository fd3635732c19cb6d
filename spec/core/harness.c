#include "harness.h"

#include <sys/mman.h>

#include "http/wire.h"

enum { ROOM = 1 << 16 };

unsigned next_random(void) {
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(seed >> 33);
}

void assert_text(trb_text actual, const char *expected) {
    if (!trb_text_equal(actual, trb_text_of(expected)))
        fail_msg("'%.*s' is not '%s'", (int)actual.size, actual.data, expected);
}

char *against_a_wall(trb_text text) {
    static char *pages;
    if (!pages) {
        pages = mmap(NULL, (size_t)2 * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                     -1, 0);
        assert_int_equal(mprotect(pages + ROOM, ROOM, PROT_NONE), 0);
    }
    assert_in_range(text.size, 0, ROOM);
    return memcpy(pages + ROOM - text.size, text.data, text.size);
}

void answer(trb_exchange *exchange, const char *reply) {
    trb_wire_reader reader = {0};
    trb_exchange_reply(exchange)->sent = true;
    trb_wire_feed(&reader, trb_exchange_reply(exchange), trb_text_of(reply));
    trb_wire_closed(&reader, trb_exchange_reply(exchange));
    trb_wire_reset(&reader);
}
