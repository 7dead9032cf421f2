#include "lib/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

const char *after_prefix(const char *text, const char *prefix) {
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

bool parse_number(const char *text, int base, uint64_t *ret_number) {
    if (!*text || !has_only(text, "0123456789abcdefABCDEF"))
        return false;
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, base);
    if (errno != 0 || *end != '\0')
        return false;
    *ret_number = number;
    return true;
}

void format_hex(char *text, const void *data, size_t size) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)data)[i];
        text[2 * i] = digits[byte >> 4];
        text[2 * i + 1] = digits[byte & 15];
    }
    text[2 * size] = '\0';
}

bool parse_hex(const char *text, void *data, size_t size) {
    if (strlen(text) != 2 * size || !has_only(text, "0123456789abcdefABCDEF"))
        return false;
    for (size_t i = 0; i < size; i++) {
        const char pair[] = {text[2 * i], text[2 * i + 1], '\0'};
        ((uint8_t *)data)[i] = strtoul(pair, NULL, 16);
    }
    return true;
}

void format_id(char *text, size_t capacity, const uint8_t *entropy) {
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    for (size_t i = 0; i < capacity - 1; i++)
        text[i] = alphabet[entropy[i] % 32];
    text[capacity - 1] = '\0';
}

char *lower_case(char *text) {
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}
