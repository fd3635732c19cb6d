#include "support/sortable.h"

#include <stdint.h>
#include <string.h>

void trb_sortable_number(double number, unsigned char bytes[TRB_SORTABLE_NUMBER_BYTES]) {
    uint64_t bits = 0, sign = UINT64_C(1) << 63;
    if (number != 0) memcpy(&bits, &number, sizeof bits);
    bits = bits & sign ? ~bits : bits | sign;
    for (size_t i = 0; i < sizeof bits; i++) bytes[i] = (unsigned char)(bits >> (56 - 8 * i));
}

/* UTF-16 puts U+E000 to U+FFFF, whose UTF-8 starts with EE or EF, after all higher code points. */
void trb_sortable_string(unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(bytes[i] + (bytes[i] == 0xEE || bytes[i] == 0xEF ? 0x10 : 1));
}
