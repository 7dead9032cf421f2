/* Small conversions between strings and values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

static inline bool equal(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

static inline bool has_only(const char *text, const char *characters) {
    return text[strspn(text, characters)] == '\0';
}

/* What follows `prefix` in `text`, or NULL if `text` begins otherwise. */
const char *after_prefix(const char *text, const char *prefix);

/* Whether the path, which may be NULL, is "~" or begins with "~/". */
static inline bool is_in_home(const char *path) {
    return path && path[0] == '~' && (path[1] == '\0' || path[1] == '/');
}

/* In place. Returns `text`. */
char *lower_case(char *text);

/* Digits alone: no sign, no space. */
bool parse_number(const char *text, int base, uint64_t *ret_number);

/* Writes 2 × size digits and a terminator. */
void format_hex(char *text, const void *data, size_t size);
/* Takes exactly 2 × size digits. */
bool parse_hex(const char *text, void *data, size_t size);

/* Fills `text`, terminator included, with lower-case letters and digits: five bits from each byte
 * of `entropy`, which has capacity - 1 of them. */
void format_id(char *text, size_t capacity, const uint8_t *entropy);
