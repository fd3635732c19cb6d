/* What the C tests share. */
#ifndef SPEC_HARNESS_H
#define SPEC_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cosmos/exchange.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call) assert_int_equal(call, TRB_OK)

/* 31 bits, and the same in every run. */
unsigned next_random(void);

void assert_text(trb_text actual, const char *expected);

/* A copy that ends right before an unreadable page, so that one byte too far is a crash. It is
 * valid until the next call. */
char *against_a_wall(trb_text text);

/* Gives the exchange's current attempt this reply, which is the text of an HTTP/1.1 message. */
void answer(trb_exchange *exchange, const char *reply);

#endif
