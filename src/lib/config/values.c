#include "lib/config/values.h"

#include <ctype.h>
#include <netdb.h>

#include "lib/allocate.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"

socklen_t parse_address(const char *text, struct sockaddr_storage *ret_address) {
    AUTO_FREE char *copy = copy_string(text);
    char *host = copy, *port = strrchr(copy, ':');
    uint64_t number;
    if (!port || !parse_number(port + 1, 10, &number) || number == 0 || number > UINT16_MAX)
        return 0;
    *port = '\0';
    if (host[0] == '[' && port[-1] == ']') {
        host++;
        port[-1] = '\0';
    } else if (strchr(host, ':')) {
        return 0;
    }

    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(strcasecmp(host, "localhost") ? host : "127.0.0.1", port + 1, &hints, &found))
        return 0;
    socklen_t size = found->ai_addrlen;
    memcpy(ret_address, found->ai_addr, size);
    freeaddrinfo(found);
    return size;
}

/* All units are powers of 1,024, however they are spelled. */
static bool parse_bytes(const char *text, uint64_t *ret_bytes) {
    static const char units[] = "kmgt";
    char *rest;
    double number = strtod(text, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    if (unit) {
        number *= (double)(KIB << 10 * (unit - units));
        rest += tolower((unsigned char)rest[1]) == 'i' ? 2 : 1;
    }
    rest += tolower((unsigned char)*rest) == 'b';
    if (!isdigit((unsigned char)*text) || *rest || !(number < (double)INT64_MAX))
        return false;
    *ret_bytes = (uint64_t)number;
    return *ret_bytes % MIB == 0;
}

static int parse_switch(const char *text, bool *place, struct failure *failure) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *place = i % 2;
            return 0;
        }
    }
    return fail(failure, -EINVAL, "true or false");
}

static int parse_quantity(const struct value_type *type, const char *text, uint64_t *place,
                          struct failure *failure) {
    uint64_t number;
    bool is_bytes = type->kind == VALUE_BYTES;
    if ((is_bytes ? parse_bytes(text, &number) : parse_number(text, 10, &number)) &&
        number >= type->least && number <= type->most) {
        *place = number;
        return 0;
    }
    return is_bytes
               ? fail(failure, -EINVAL, "a size in whole MiB, from %luMiB to %luGiB",
                      type->least / MIB, type->most / GIB)
               : fail(failure, -EINVAL, "a whole number from %lu to %lu", type->least, type->most);
}

/* With a point or a comma. */
static int parse_decimal(const struct value_type *type, const char *text, double *place,
                         struct failure *failure) {
    AUTO_FREE char *copy = copy_string(text);
    char *rest = strchr(copy, ',');
    /* But not one that groups thousands. */
    if (rest && strlen(rest + 1) != 3)
        *rest = '.';
    double number = strtod(copy, &rest);
    if (!isdigit((unsigned char)*copy) || *rest || number < (double)type->least ||
        number > (double)type->most)
        return fail(failure, -EINVAL, "a number from %lu to %lu", type->least, type->most);
    *place = number;
    return 0;
}

/* Returns its place among the type's words. */
static int find_word(const struct value_type *type, const char *word, struct failure *failure) {
    AUTO_BUFFER struct buffer known = {0};
    for (int i = 0; type->words[i]; i++) {
        if (strcasecmp(word, type->words[i]) == 0)
            return i;
        buffer_printf(&known, "%s%s",
                      i == 0               ? ""
                      : type->words[i + 1] ? ", "
                                           : " or ",
                      type->words[i]);
    }
    return fail(failure, -EINVAL, "%s", known.data);
}

static int parse_set(const struct value_type *type, const char *text, uint64_t *place,
                     struct failure *failure) {
    AUTO_FREE char *copy = copy_string(text);
    uint64_t set = 0;
    char *rest;
    for (char *word = strtok_r(copy, " ,", &rest); word; word = strtok_r(NULL, " ,", &rest)) {
        int index = find_word(type, word, failure);
        if (index < 0)
            return index;
        set |= (uint64_t)1 << index;
    }
    *place = set;
    return 0;
}

static void print_set(const struct value_type *type, uint64_t set, FILE *file) {
    for (int i = 0; type->words[i]; i++)
        if (set >> i & 1)
            fprintf(file, "%s%s", type->words[i], set >> i > 1 ? " " : "");
}

static int parse_string(const struct value_type *type, const char *text, char **place,
                        struct failure *failure) {
    AUTO_FREE char *value = copy_string(text);
    struct sockaddr_storage address;
    if (type->kind == VALUE_NAME || type->kind == VALUE_CHOICE)
        lower_case(value);

    if (type->kind == VALUE_NAME &&
        (!*value || strlen(value) > type->most || !has_only(value, LOWER_CASE_AND_DIGITS "-")))
        return fail(failure, -EINVAL, "up to %lu letters, digits and hyphens", type->most);
    if (type->kind == VALUE_CHOICE && find_word(type, value, failure) < 0)
        return failure->error;
    if ((type->kind == VALUE_PATH || (type->kind == VALUE_FILE && *value)) && value[0] != '/')
        return fail(failure, -EINVAL, "an absolute path");
    if (type->kind == VALUE_ADDRESS && !parse_address(value, &address))
        return fail(failure, -EINVAL,
                    "an address and a port, such as 127.0.0.1:7411 or [::1]:7411");

    char *old = *place;
    *place = value;
    value = old;
    return 0;
}

static bool is_string(const struct value_type *type) {
    return type->kind < VALUE_NUMBER;
}

int value_parse(const struct value_type *type, const char *text, void *place,
                struct failure *failure) {
    if (is_string(type))
        return parse_string(type, text, place, failure);
    if (type->kind == VALUE_SET)
        return parse_set(type, text, place, failure);
    if (type->kind == VALUE_DECIMAL)
        return parse_decimal(type, text, place, failure);
    return type->kind == VALUE_SWITCH ? parse_switch(text, place, failure)
                                      : parse_quantity(type, text, place, failure);
}

void value_print(const struct value_type *type, const void *place, FILE *file) {
    if (is_string(type))
        fputs(*(char *const *)place, file);
    else if (type->kind == VALUE_SWITCH)
        fputs(*(const bool *)place ? "true" : "false", file);
    else if (type->kind == VALUE_SET)
        print_set(type, *(const uint64_t *)place, file);
    else if (type->kind == VALUE_DECIMAL)
        fprintf(file, "%.15g", *(const double *)place);
    else if (type->kind == VALUE_BYTES)
        fprintf(file, "%luMiB", *(const uint64_t *)place / MIB);
    else
        fprintf(file, "%lu", *(const uint64_t *)place);
}

size_t value_size(const struct value_type *type) {
    return type->kind == VALUE_SWITCH ? sizeof(bool) : sizeof(uint64_t);
}

void value_free(const struct value_type *type, void *place) {
    if (is_string(type))
        free(*(char **)place);
}
