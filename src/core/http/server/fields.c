#include "core/http/server/fields.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define WORD_MAX 32

static bool is_c_string(const json_t *value) {
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static int check_size(const struct field *field, const char *path, size_t size,
                      struct failure *failure) {
    if (size <= (size_t)field->most)
        return 0;
    return fail(failure, -E2BIG, "\"%s\" has %zu bytes, and the limit is %ld", path, size,
                field->most);
}

static int check_number(const struct field *field, const char *path, const json_t *value,
                        struct failure *failure) {
    bool is_whole = field->type == FIELD_INTEGER;
    double number = json_number_value(value);
    if ((is_whole ? json_is_integer(value) : json_is_number(value)) &&
        number >= (double)field->least && number <= (double)field->most)
        return 0;
    return fail(failure, -EINVAL, "\"%s\" must be %s from %ld to %ld", path,
                is_whole                       ? "a whole number"
                : field->type == FIELD_SECONDS ? "a number of seconds"
                                               : "a number",
                field->least, field->most);
}

static int check_string(const struct field *field, const char *path, const json_t *value,
                        struct failure *failure) {
    if (!json_is_string(value))
        return fail(failure, -EINVAL, "\"%s\" must be a string", path);
    if (field->type == FIELD_STRING && !is_c_string(value))
        return fail(failure, -EINVAL, "\"%s\" may not hold a NUL character", path);
    if (json_string_length(value) < (size_t)field->least)
        return fail(failure, -EINVAL, "\"%s\" may not be empty", path);
    return check_size(field, path, json_string_length(value), failure);
}

static int check_list(const struct field *field, const char *path, const json_t *list,
                      struct failure *failure) {
    if (!json_is_array(list) || json_array_size(list) < (size_t)field->least)
        return fail(failure, -EINVAL, "\"%s\" must be an array of strings%s", path,
                    field->least ? ", and not empty" : "");
    size_t size = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!is_c_string(json_array_get(list, i)))
            return fail(failure, -EINVAL, "\"%s[%zu]\" must be a string with no NUL", path, i);
        size += json_string_length(json_array_get(list, i)) + 1;
    }
    return check_size(field, path, size, failure);
}

static int check_map(const struct field *field, const char *path, json_t *map,
                     struct failure *failure) {
    if (!json_is_object(map))
        return fail(failure, -EINVAL, "\"%s\" must be an object whose values are strings", path);
    size_t size = 0;
    const char *name;
    json_t *value;
    json_object_foreach (map, name, value) {
        if (!*name || strchr(name, '='))
            return fail(failure, -EINVAL, "\"%s\": the name \"%.80s\" is empty or has an \"=\"",
                        path, name);
        if (!is_c_string(value))
            return fail(failure, -EINVAL, "\"%s.%.80s\" must be a string with no NUL", path, name);
        size += strlen(name) + json_string_length(value) + 2;
    }
    return check_size(field, path, size, failure);
}

static int check_choice(const struct field *field, const char *path, json_t *value,
                        struct failure *failure) {
    AUTO_BUFFER struct buffer known = {0};
    for (const char *const *word = field->words; *word; word++) {
        if (is_c_string(value) && strcasecmp(json_string_value(value), *word) == 0)
            return json_string_set(value, *word);
        buffer_printf(&known, "%s\"%s\"",
                      word == field->words ? ""
                      : word[1]            ? ", "
                                           : " or ",
                      *word);
    }
    return fail(failure, -EINVAL, "\"%s\" must be %s", path, known.data);
}

static int check_kind(bool is_right, const char *path, const char *kind, struct failure *failure) {
    return is_right ? 0 : fail(failure, -EINVAL, "\"%s\" must be %s", path, kind);
}

static int check_value(const struct field *field, const char *path, json_t *value,
                       struct failure *failure) {
    switch (field->type) {
    case FIELD_BOOLEAN:
        return check_kind(json_is_boolean(value), path, "true or false", failure);
    case FIELD_INTEGER:
    case FIELD_SECONDS:
    case FIELD_DECIMAL:
        return check_number(field, path, value, failure);
    case FIELD_STRING:
    case FIELD_TEXT:
        return check_string(field, path, value, failure);
    case FIELD_WORD:
        return check_kind(json_is_integer(value) ||
                              (is_c_string(value) && json_string_length(value) <= WORD_MAX),
                          path, "a name or a number", failure);
    case FIELD_CHOICE:
        return check_choice(field, path, value, failure);
    case FIELD_SHOWN:
        return 0;
    case FIELD_LIST:
        return check_list(field, path, value, failure);
    case FIELD_MAP:
        return check_map(field, path, value, failure);
    case FIELD_OBJECT:
        return check_kind(json_is_object(value), path, "an object", failure);
    case FIELD_ARRAY:
        return check_kind(json_is_array(value), path, "an array", failure);
    }
    return -EINVAL;
}

static int fail_unknown(const struct field *fields, const char *path, struct failure *failure) {
    AUTO_BUFFER struct buffer known = {0};
    for (const struct field *field = fields; field->name; field++)
        buffer_printf(&known, "%s%s", field == fields ? "" : ", ", field->name);
    return fail(failure, -EINVAL, "unknown field \"%s\"; the fields are %s", path, known.data);
}

/* The tables bound the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
int fields_check_at(const struct field *fields, const char *prefix, json_t *object,
                    struct failure *failure) {
    for (void *member = json_object_iter(object); member;) {
        const char *name = json_object_iter_key(member);
        json_t *value = json_object_iter_value(member);
        member = json_object_iter_next(object, member);

        AUTO_FREE char *path = format_string("%s%s%.80s", prefix, *prefix ? "." : "", name);
        const struct field *field = fields;
        while (field->name && !equal(field->name, name))
            field++;
        if (!field->name)
            return fail_unknown(fields, path, failure);

        if (json_is_null(value) || field->type == FIELD_SHOWN)
            json_object_del(object, name);
        else if (check_value(field, path, value, failure) < 0 ||
                 (field->members && fields_check_at(field->members, path, value, failure) < 0))
            return failure->error;
    }
    return 0;
}

int fields_check(const struct field *fields, json_t *object, struct failure *failure) {
    return fields_check_at(fields, "", object, failure);
}
