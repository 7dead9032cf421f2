#include "lib/json.h"

#include <stdlib.h>
#include <string.h>

#include "lib/allocate.h"
#include "lib/clock.h"
#include "lib/utf8.h"

/* Fifteen digits print 1.9 as 1.9. */
#define DUMP_FLAGS (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static void *allocate_uninitialised(size_t size) {
    return reallocate(NULL, size);
}

void json_setup(void) {
    json_set_alloc_funcs(allocate_uninitialised, free);
    json_object_seed(0);
}

const char *json_get_string(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

int64_t json_get_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

double json_get_number(const json_t *object, const char *key, double fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

uint64_t json_get_duration(const json_t *object, const char *key) {
    return (uint64_t)(json_get_number(object, key, 0) * SECOND);
}

json_t *json_get_parsed(const json_t *object, const char *key) {
    return json_loads(json_get_string(object, key) ?: "", 0, NULL);
}

struct json_weight json_weigh(const char *text, size_t size) {
    struct json_weight weight = {0};
    bool in_string = false;
    for (size_t i = 0, depth = 0; i < size; i++) {
        if (text[i] == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += text[i] == '\\';
        } else if (text[i] == '[' || text[i] == '{') {
            weight.containers++;
            weight.depth += depth++ == weight.depth;
        } else {
            depth -= depth > 0 && (text[i] == ']' || text[i] == '}');
            weight.commas += text[i] == ',';
        }
    }
    return weight;
}

bool json_lists(const json_t *array, const char *string) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (strcasecmp(json_string_value(json_array_get(array, i)) ?: "", string) == 0)
            return true;
    return false;
}

json_t *json_repaired(const char *data, size_t size) {
    AUTO_BUFFER struct buffer text = {0};
    utf8_repair(&text, data, size);
    return json_stringn_nocheck(text.data ?: "", text.size);
}

json_t *json_repaired_string(const char *string) {
    return json_repaired(string, strlen(string));
}

static int append_piece(const char *piece, size_t size, void *buffer) {
    buffer_append(buffer, piece, size);
    return 0;
}

json_t *json_time_or_null(uint64_t wall_time) {
    return wall_time ? json_string(format_time(wall_time).text) : json_null();
}

void json_append(struct buffer *buffer, const json_t *value) {
    json_dump_callback(value, append_piece, buffer, DUMP_FLAGS);
}

char *json_to_string(const json_t *value) {
    return json_dumps(value, DUMP_FLAGS);
}

char *json_to_sorted_string(const json_t *value) {
    return json_dumps(value, DUMP_FLAGS | JSON_SORT_KEYS);
}

void json_copy_members(json_t *to, const json_t *from, const char *names) {
    for (size_t size; *names; names += size + (names[size] == ' ')) {
        size = strcspn(names, " ");
        json_object_setn(to, names, size, json_object_getn(from, names, size));
    }
}
