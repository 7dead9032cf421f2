#include "lib/config/ini_file.h"

#include <ctype.h>
#include <ini.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/text.h"

#define LINE_BYTES_MAX 4096

struct reading {
    const struct schema *schema;
    void *config;
    const char *path;
    FILE *file;
    int line;
    json_t *lines_by_key;
    struct failure *failure;
};

static void set_defaults(const struct key *table, void *base) {
    struct failure unused;
    for (const struct key *key = table; key->name; key++)
        value_parse(&key->type, key->fallback, (char *)base + key->offset, &unused);
}

static size_t *count_of(const void *config, const struct family *family) {
    return (size_t *)((char *)config + family->count_offset);
}

/* It begins with its name. NULL past the last. */
static char *member_at(const void *config, const struct family *family, size_t index) {
    return index < *count_of(config, family)
               ? (char *)config + family->offset + index * family->member_size
               : NULL;
}

static char *find_member(const void *config, const struct family *family, const char *name) {
    char *member;
    for (size_t i = 0; (member = member_at(config, family, i)) && !equal(member, name); i++) {
    }
    return member;
}

void *ini_file_member(void *config, const struct family *family, const char *name) {
    char *member = find_member(config, family, name);
    if (member || *count_of(config, family) == family->most)
        return member;
    size_t index = (*count_of(config, family))++;
    member = member_at(config, family, index);
    snprintf(member, SECTION_NAME_CAPACITY, "%s", name);
    set_defaults(family->keys, member);
    return member;
}

static void free_values(const struct key *table, void *base) {
    for (const struct key *key = table; key->name; key++)
        value_free(&key->type, (char *)base + key->offset);
}

void ini_file_free(const struct schema *schema, void *config) {
    free_values(schema->keys, config);
    for (const struct family *family = schema->families; family->prefix; family++)
        for (size_t i = 0; member_at(config, family, i); i++)
            free_values(family->keys, member_at(config, family, i));
}

static int fail_unknown(const struct key *table, const char *section, const char *name,
                        struct failure *failure) {
    AUTO_BUFFER struct buffer known = {0};
    for (const struct key *key = table; key->name; key++) {
        if (equal(key->section, section))
            buffer_printf(&known, "%s%s", known.size ? ", " : "", key->name);
        else if (equal(key->name, name))
            return *key->section ? fail(failure, -EINVAL, "belongs under [%s]", key->section)
                                 : fail(failure, -EINVAL, "belongs above the first section");
    }
    return known.size ? fail(failure, -EINVAL, "unknown key; here the keys are %s", known.data)
                      : fail(failure, -EINVAL, "unknown section [%.80s]", section);
}

static int set_key(const struct schema *schema, void *config, const char *section, const char *name,
                   const char *value, struct failure *failure) {
    const struct key *table = schema->keys;
    void *base = config;
    for (const struct family *family = schema->families; family->prefix && base == config;
         family++) {
        const char *own = after_prefix(section, family->prefix);
        if (!own)
            continue;
        if (!*own || strlen(own) >= SECTION_NAME_CAPACITY ||
            !has_only(own, LOWER_CASE_AND_DIGITS "-_."))
            return fail(failure, -EINVAL,
                        "a section's own name is up to %d letters, digits and \"-_.\"",
                        SECTION_NAME_CAPACITY - 1);
        table = family->keys;
        section = family->prefix;
        base = ini_file_member(config, family, own);
        if (!base)
            return fail(failure, -EINVAL, "there may be at most %zu sections [%sNAME]",
                        family->most, family->prefix);
    }

    for (const struct key *key = table; key->name; key++) {
        struct failure expected;
        if (!equal(key->section, section) || !equal(key->name, name))
            continue;
        return value_parse(&key->type, value, (char *)base + key->offset, &expected) < 0
                   ? fail(failure, -EINVAL, "expected %.200s, not \"%.100s\"", expected.text, value)
                   : 0;
    }
    return schema->is_partial ? 0 : fail_unknown(table, section, name, failure);
}

/* Lower case, with no spaces around it. */
static char *fold(const char *word) {
    char *folded = copy_string(word + strspn(word, " \t"));
    for (size_t i = strlen(folded); i-- > 0;)
        folded[i] = (char)(isblank((unsigned char)folded[i]) && !folded[i + 1]
                               ? '\0'
                               : tolower((unsigned char)folded[i]));
    return folded;
}

static char *unquote(const char *value) {
    size_t size = strlen(value);
    bool is_quoted = size >= 2 && (*value == '"' || *value == '\'') && value[size - 1] == *value;
    return is_quoted ? format_string("%.*s", (int)size - 2, value + 1) : copy_string(value);
}

static int on_key(void *userdata, const char *given_section, const char *given_name,
                  const char *given_value) {
    struct reading *reading = userdata;
    AUTO_FREE char *section = fold(given_section);
    AUTO_FREE char *name = fold(given_name);
    AUTO_FREE char *value = unquote(given_value);
    AUTO_FREE char *place = format_string("%s\n%s", section, name);

    struct failure cause;
    int64_t earlier = json_get_integer(reading->lines_by_key, place);
    json_object_set_new_nocheck(reading->lines_by_key, place, json_integer(reading->line));
    if ((earlier ? fail(&cause, -EINVAL, "already set on line %ld", earlier)
                 : set_key(reading->schema, reading->config, section, name, value, &cause)) == 0)
        return true;
    fail(reading->failure, -EINVAL, "%s:%d: %.80s: %.300s", reading->path, reading->line, name,
         cause.text);
    return false;
}

/* inih tells its handler no line number, and would take a long line for several. */
static char *read_line(char *line, int capacity, void *userdata) {
    struct reading *reading = userdata;
    if (!fgets(line, capacity, reading->file))
        return NULL;
    reading->line++;
    const char *ending = strchrnul(line, '\r');
    /* Text pasted from a web page has no-break spaces. */
    for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
        space[0] = space[1] = ' ';
    if (after_prefix(line, "\xff\xfe") || after_prefix(line, "\xfe\xff"))
        fail(reading->failure, -EINVAL, "%s is in UTF-16; save it as UTF-8", reading->path);
    else if (ending[strspn(ending, "\r\n")])
        fail(reading->failure, -EINVAL, "%s:%d: lines must end with LF or CRLF, not CR alone",
             reading->path, reading->line);
    else if (!strchr(line, '\n') && !feof(reading->file))
        fail(reading->failure, -EINVAL, "%s:%d: the line is over %d bytes, or is not text",
             reading->path, reading->line, LINE_BYTES_MAX);
    return reading->failure->error ? NULL : line;
}

int ini_file_read(const struct schema *schema, void *config, const char *path,
                  struct failure *failure) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file)
        return fail_errno(failure, "cannot read %s", path);

    /* Debian's build of inih takes its options as variables. */
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = (char *)";#";
    ini_max_line = LINE_BYTES_MAX + sizeof "\r\n";

    AUTO_JSON json_t *lines_by_key = json_object();
    struct reading reading = {schema, config, path, file, 0, lines_by_key, failure};
    failure->error = 0;
    int line = ini_parse_stream(read_line, &reading, on_key, &reading);
    if (ferror(file))
        return fail_errno(failure, "cannot read %s", path);
    if (line != 0 && !failure->error)
        fail(failure, -EINVAL, "%s:%d: expected \"key = value\" or \"[section]\"", path, line);
    return failure->error;
}

static void print_keys(const struct key *table, const void *base, FILE *file) {
    for (const struct key *key = table; key->name; key++) {
        if (key > table && !equal(key->section, key[-1].section))
            fprintf(file, "\n[%s]\n", key->section);
        fprintf(file, "%s = ", key->name);
        value_print(&key->type, (const char *)base + key->offset, file);
        fputc('\n', file);
    }
}

void ini_file_print(const struct schema *schema, const void *config, FILE *file) {
    print_keys(schema->keys, config, file);
    for (const struct family *family = schema->families; family->prefix; family++) {
        const char *member;
        for (size_t i = 0; (member = member_at(config, family, i)); i++) {
            fprintf(file, "\n[%s%s]\n", family->prefix, member);
            print_keys(family->keys, member, file);
        }
    }
}

static json_t *value_as_text(const struct key *key, const void *base) {
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        abort();
    value_print(&key->type, (const char *)base + key->offset, file);
    fclose(file);
    return json_repaired(text, size);
}

/* `old` is NULL for a section that is new. */
static void add_changes(json_t *changes, const struct key *table, const char *own_name,
                        const void *old, const void *fresh, bool reloadable) {
    for (const struct key *key = table; key->name; key++) {
        AUTO_JSON json_t *before = old ? value_as_text(key, old) : NULL,
                         *after = value_as_text(key, fresh);
        AUTO_FREE char *name =
            format_string("%s%s%s%s", key->section, own_name, *key->section ? "." : "", key->name);
        if (key->needs_restart != reloadable && !json_equal(before, after))
            json_object_set(changes, name, after);
    }
}

json_t *ini_file_changes(const struct schema *schema, const void *config, const void *fresh,
                         bool reloadable) {
    json_t *changes = json_object();
    add_changes(changes, schema->keys, "", config, fresh, reloadable);
    for (const struct family *family = schema->families; family->prefix; family++) {
        const char *member;
        for (size_t i = 0; (member = member_at(fresh, family, i)); i++)
            add_changes(changes, family->keys, member, find_member(config, family, member), member,
                        reloadable);
        for (size_t i = 0; reloadable && (member = member_at(config, family, i)); i++) {
            AUTO_FREE char *name = format_string("%s%s", family->prefix, member);
            if (!find_member(fresh, family, member))
                json_object_set_new(changes, name, json_null());
        }
    }
    return changes;
}

static void swap_bytes(void *a, void *b, size_t offset, size_t size) {
    for (char *first = (char *)a + offset, *second = (char *)b + offset; size-- > 0;
         first++, second++) {
        char kept = *first;
        *first = *second;
        *second = kept;
    }
}

void ini_file_reload(const struct schema *schema, void *config, void *fresh) {
    for (const struct key *key = schema->keys; key->name; key++)
        if (!key->needs_restart)
            swap_bytes(config, fresh, key->offset, value_size(&key->type));
    for (const struct family *family = schema->families; family->prefix; family++) {
        swap_bytes(config, fresh, family->offset, family->most * family->member_size);
        swap_bytes(config, fresh, family->count_offset, sizeof(size_t));
    }
}

void ini_file_init(const struct schema *schema, void *config) {
    set_defaults(schema->keys, config);
}
