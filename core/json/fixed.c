#include "json/fixed.h"

#include <float.h>
#include <math.h>

#include "json/decimal.h"

#ifdef __SIZEOF_INT128__
__extension__ typedef unsigned __int128 wide;

enum { FRACTION_BITS = DBL_MANT_DIG - 1, EXPONENT_BIAS = DBL_MAX_EXP - 1, MOST_DECIMALS = 20 };

#define FIVE_POWERS_FROM(n) (n), (n)*10, (n)*100, (n)*1000, (n)*10000
static const wide powers[MOST_DECIMALS + 1] = {
    FIVE_POWERS_FROM((wide)1), FIVE_POWERS_FROM((wide)100000), FIVE_POWERS_FROM((wide)10000000000),
    FIVE_POWERS_FROM((wide)1000000000000000), (wide)10000000000 * 10000000000};

/* The value is mantissa / 2^shift. */
typedef struct {
    uint64_t mantissa;
    int shift;
} binary;

static bool is_in_range(double magnitude) { return magnitude >= 1e-4 && magnitude < 1e15; }

static binary binary_of(double magnitude) {
    uint64_t bits, one = UINT64_C(1) << FRACTION_BITS;
    memcpy(&bits, &magnitude, sizeof bits);
    return (binary){(bits & (one - 1)) | one,
                    EXPONENT_BIAS + FRACTION_BITS - (int)(bits >> FRACTION_BITS)};
}

typedef struct {
    uint64_t digits;
    bool reads_back;
} rounding;

/* To so many decimals, a tie to even. The digits read back if they are within half of a unit in the
 * mantissa's last place. A power of two has a nearer neighbour below, but in range it is exact. */
static inline rounding round_to(binary value, int decimals) {
    wide scaled = value.mantissa * powers[decimals], unit = (wide)1 << value.shift;
    uint64_t digits = (uint64_t)(scaled >> value.shift);
    wide below = scaled & (unit - 1), above = unit - below;
    bool goes_up = below + (digits & 1) > above;
    return (rounding){digits + goes_up, 2 * (goes_up ? above : below) < powers[decimals]};
}

/* How many decimals make DBL_DIG digits. */
static int decimals_for(double magnitude) {
    static const double tens[] = {1e-3, 1e-2, 1e-1, 1e0,  1e1,  1e2,  1e3,  1e4,  1e5, 1e6,
                                  1e7,  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    int passed = 0;
    while (magnitude >= tens[passed]) passed++;
    return DBL_DIG + 3 - passed;
}

size_t trb_fixed_write(double value, char *out) {
    double magnitude = fabs(value);
    if (!is_in_range(magnitude)) return 0;
    binary exact = binary_of(magnitude);
    int decimals = decimals_for(magnitude);
    rounding rounded = round_to(exact, decimals);
    while (!rounded.reads_back) rounded = round_to(exact, ++decimals);

    uint64_t digits = rounded.digits;
    for (; decimals > 4 && digits % 10000 == 0; decimals -= 4) digits /= 10000;
    for (; decimals > 0 && digits % 10 == 0; decimals--) digits /= 10;

    /* No double that is below a whole number reads back from it, so rounding carried nothing. */
    uint64_t whole = (uint64_t)(int64_t)magnitude;
    char *at = out;
    if (value < 0) *at++ = '-';
    at = trb_write_natural(whole, at);
    *at++ = '.';
    size_t count = decimals > 0 ? (size_t)decimals : 1;
    trb_write_digits(digits - whole * (uint64_t)powers[decimals], count, at);
    return (size_t)(at - out) + count;
}

bool trb_fixed_read(trb_text number, uint64_t digits, int decimals, double *value) {
    /* One division of two exact doubles is correctly rounded. */
    if (digits >> DBL_MANT_DIG == 0) {
        *value = (double)(int64_t)digits / (double)(int64_t)powers[decimals];
        *value = number.data[0] == '-' ? -*value : *value;
    } else if (!trb_decimal_read(number.data, number.size, value)) {
        return false;
    }
    return digits < powers[DBL_DIG] ||
           (digits < powers[DBL_DECIMAL_DIG] && is_in_range(fabs(*value)) &&
            round_to(binary_of(fabs(*value)), decimals).digits == digits);
}
#else
size_t trb_fixed_write(double value, char *out) {
    (void)value, (void)out;
    return 0;
}

bool trb_fixed_read(trb_text number, uint64_t digits, int decimals, double *value) {
    (void)number, (void)digits, (void)decimals, (void)value;
    return false;
}
#endif
