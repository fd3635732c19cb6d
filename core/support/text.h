/* Borrowed bytes with an explicit length. Nothing here allocates or depends on the locale. */
#ifndef TRB_TEXT_H
#define TRB_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* `data` is NULL only for "not given", which differs from empty. */
typedef struct {
    const char *data;
    size_t size;
} trb_text;

#define TRB_TEXT(literal) ((trb_text){"" literal, sizeof(literal) - 1})
#define TRB_NO_TEXT ((trb_text){NULL, 0})
#define TRB_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The two arguments of "%.*s", cut to a length that suits a message. */
#define TRB_SHOW(text)                                                                             \
    (int)((text).size < 160 ? (text).size : 160), ((text).data ? (text).data : "")

static inline trb_text trb_text_of(const char *string) {
    return (trb_text){string, string ? strlen(string) : 0};
}

static inline trb_text trb_text_between(const char *start, const char *end) {
    return (trb_text){start, (size_t)(end - start)};
}

/* What follows the first `count` bytes, which `text` must have. */
static inline trb_text trb_text_after(trb_text text, size_t count) {
    return (trb_text){text.data + count, text.size - count};
}

static inline bool trb_text_equal(trb_text a, trb_text b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool trb_is_digit(char c) { return c >= '0' && c <= '9'; }

static inline char trb_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c); }

static inline bool trb_is_alnum(char c) {
    return trb_is_digit(c) || (trb_lower(c) >= 'a' && trb_lower(c) <= 'z');
}

static inline bool trb_is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

static inline bool trb_is_control(char c) { return (unsigned char)c < 0x20 || c == 0x7F; }

/* The value of a hexadecimal digit, or -1. */
int trb_hex_value(char c);

/* "Folded" comparisons ignore the case of ASCII letters. */
bool trb_text_starts_folded(trb_text text, trb_text prefix);
const char *trb_text_find_folded(trb_text text, trb_text needle);

static inline bool trb_text_equal_folded(trb_text a, trb_text b) {
    return a.size == b.size && trb_text_starts_folded(a, b);
}

bool trb_text_has(trb_text text, char c);
bool trb_text_has_control(trb_text text);
trb_text trb_text_trim(trb_text text);

/* Returns what precedes the first `separator`, and leaves what follows it in `rest`.
 * Without a separator it returns everything, and `rest->data` becomes NULL. */
trb_text trb_text_cut(trb_text *rest, char separator);

typedef struct {
    char bytes[sizeof "-9223372036854775808"];
} trb_digits;

/* The decimal text of `value`, which lives in `storage`. */
trb_text trb_text_of_integer(int64_t value, trb_digits *storage);

/* Writes the last `count` decimal digits of `value`, with leading zeros. */
void trb_write_digits(uint64_t value, size_t count, char *out);

/* Writes up to 20 digits, and returns their end. */
char *trb_write_natural(uint64_t value, char *out);

/* The same with a sign, in no more than the room of trb_digits. */
static inline char *trb_write_integer(int64_t value, char *out) {
    if (value < 0) *out++ = '-';
    return trb_write_natural(value < 0 ? 0 - (uint64_t)value : (uint64_t)value, out);
}

/* Reads decimal digits alone, up to 2^63-1. */
bool trb_text_to_natural(trb_text text, int64_t *value);

#define TRB_HASH_SEED 2166136261U

/* FNV-1a. The seed may be the hash of the text before. */
static inline uint32_t trb_text_hash(trb_text text, uint32_t seed) {
    for (size_t i = 0; i < text.size; i++) seed = (seed ^ (unsigned char)text.data[i]) * 16777619U;
    return seed;
}

/* The same, of a number's four bytes. */
static inline uint32_t trb_number_hash(uint32_t number, uint32_t seed) {
    const char bytes[] = {(char)number, (char)(number >> 8), (char)(number >> 16),
                          (char)(number >> 24)};
    return trb_text_hash((trb_text){bytes, sizeof bytes}, seed);
}

#endif
