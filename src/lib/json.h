/* Shorthand over jansson. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/buffer.h"

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

/* Makes jansson allocate as the rest of the program does. Call it first. */
void json_setup(void);

/* Members of an object; NULL, zero or false where the member is missing or of another type. */
const char *json_get_string(const json_t *object, const char *key);
int64_t json_get_integer(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
double json_get_number(const json_t *object, const char *key, double fallback);
/* A number of seconds, in microseconds. */
uint64_t json_get_duration(const json_t *object, const char *key);
/* An object or an array that is stored in a member as text. NULL if there is none. */
json_t *json_get_parsed(const json_t *object, const char *key);

/* A parsed value takes many times the memory of its text, so a stranger's is weighed first. */
struct json_weight {
    size_t commas, containers, depth;
};
struct json_weight json_weigh(const char *text, size_t size);

/* Those of `names`, which are separated by spaces, that `from` has. */
void json_copy_members(json_t *to, const json_t *from, const char *names);

/* In any letter case. */
bool json_lists(const json_t *array, const char *string);

/* A string from any bytes, with U+FFFD for those that are not UTF-8. */
json_t *json_repaired(const char *data, size_t size);
json_t *json_repaired_string(const char *string);

/* Null for zero. */
json_t *json_time_or_null(uint64_t wall_time);

/* Appends the value, on one line. */
void json_append(struct buffer *buffer, const json_t *value);
/* The same as a string to free. */
char *json_to_string(const json_t *value);
/* With each object's keys in order, so that equal values give equal text. */
char *json_to_sorted_string(const json_t *value);
