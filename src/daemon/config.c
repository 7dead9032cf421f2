#include "daemon/config.h"

#include <ctype.h>
#include <ini.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/config_values.h"
#include "mayfly/launcher_protocol.h"
#include "mayfly/vmm_protocol.h"

#define LINE_BYTES_MAX 4096
#define SIZE_SECTION "size."
#define PROCESSES_MAX 32768
#define YEAR_S (366L * 24 * 3600)

struct key {
    const char *section, *name;
    size_t offset;
    const char *fallback;
    struct value_type type;
};

#define AT(member) offsetof(struct config, member)

static const char *const isolation_kinds[] = {"kvm", "gvisor", "auto", NULL};

static const struct key keys[] = {
    {"", "isolation", AT(isolation.kind), "kvm", {VALUE_CHOICE, .words = isolation_kinds}},
    {"", "listen", AT(listen), "127.0.0.1:7411", {VALUE_ADDRESS}},
    {"", "host", AT(isolation.host), "h1", {VALUE_NAME, .most = HOST_NAME_MAX_CHARS}},
    {"", "user", AT(user), "mayfly", {VALUE_TEXT}},
    {"", "state_dir", AT(isolation.state_dir), "/var/lib/mayfly", {VALUE_PATH}},
    {"", "max_connections", AT(max_connections), "4096", {VALUE_NUMBER, 16, 100000}},

    {"guest", "kernel", AT(isolation.kernel), "/usr/share/mayfly/vmlinux", {VALUE_PATH}},
    {"guest", "runsc", AT(isolation.runsc), "/usr/bin/runsc", {VALUE_PATH}},
    {"guest", "images_dir", AT(isolation.images_dir), "/usr/share/mayfly/images", {VALUE_PATH}},
    {"guest", "start_timeout_s", AT(isolation.start_timeout_s), "30", {VALUE_NUMBER, 1, 3600}},
    {"guest", "answer_timeout_s", AT(isolation.answer_timeout_s), "15", {VALUE_NUMBER, 5, 3600}},

    {"jail", "cgroup", AT(isolation.cgroup), "/sys/fs/cgroup/mayfly", {VALUE_PATH}},
    {"jail",
     "first_uid",
     AT(isolation.first_uid),
     "1900000000",
     {VALUE_NUMBER, 65536, INT32_MAX - LAUNCHER_UID_COUNT}},
    {"jail", "accept_unenforced", AT(isolation.unenforced), "", {VALUE_SET, .words = limit_names}},

    {"sessions",
     "max",
     AT(sessions.max_sessions),
     "256",
     {VALUE_NUMBER, 1, LAUNCHER_SLOTS_MAX / 2}},
    {"sessions", "default_image", AT(sessions.default_image), "python", {VALUE_TEXT}},
    {"sessions", "default_size", AT(sessions.default_size), "small", {VALUE_TEXT}},
    {"sessions", "max_timeout_s", AT(sessions.max_timeout_s), "86400", {VALUE_NUMBER, 1, YEAR_S}},
    {"sessions",
     "max_disk",
     AT(sessions.max_disk_bytes),
     "100GiB",
     {VALUE_BYTES, DISK_BYTES_MIN, VMM_DISK_BYTES_MAX}},
    {"sessions",
     "max_processes",
     AT(sessions.max_processes),
     "32768",
     {VALUE_NUMBER, 1, PROCESSES_MAX}},

    {"pool", "warm", AT(sessions.warm), "", {VALUE_TEXT}},
    {"pool", "min", AT(sessions.pool_min), "2", {VALUE_NUMBER, 0, 1024}},
    {"pool", "max", AT(sessions.pool_max), "16", {VALUE_NUMBER, 0, 1024}},
    {"pool", "base_snapshots", AT(isolation.base_snapshots), "true", {VALUE_SWITCH}},
    {0},
};

static const struct key size_keys[] = {
    {SIZE_SECTION, "vcpus", offsetof(struct size, vcpus), "2", {VALUE_NUMBER, 1, VMM_VCPUS_MAX}},
    {SIZE_SECTION,
     "memory",
     offsetof(struct size, memory_bytes),
     "1GiB",
     {VALUE_BYTES, VMM_MEMORY_MIB_MIN *MIB, VMM_MEMORY_MIB_MAX *MIB}},
    {SIZE_SECTION,
     "disk",
     offsetof(struct size, disk_bytes),
     "5GiB",
     {VALUE_BYTES, DISK_BYTES_MIN, VMM_DISK_BYTES_MAX}},
    {SIZE_SECTION,
     "processes",
     offsetof(struct size, processes),
     "512",
     {VALUE_NUMBER, 1, PROCESSES_MAX}},
    {0},
};

static const struct size standard_sizes[] = {
    {"tiny", 1, 512 * MIB},
    {"small", 2, GIB},
    {"medium", 2, 4 * GIB},
    {"large", 4, 8 * GIB},
};

struct reading {
    struct config *config;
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

/* NULL if there is no room for it. */
static struct size *find_or_add_size(struct session_settings *settings, const char *name) {
    struct size *size = (struct size *)size_find(settings, name);
    if (size || settings->size_count == SIZES_MAX)
        return size;
    size = &settings->sizes[settings->size_count++];
    snprintf(size->name, sizeof size->name, "%s", name);
    set_defaults(size_keys, size);
    return size;
}

void config_init(struct config *config) {
    *config = (struct config){0};
    set_defaults(keys, config);
    for (size_t i = 0; i < ARRAY_SIZE(standard_sizes); i++) {
        struct size *size = find_or_add_size(&config->sessions, standard_sizes[i].name);
        size->vcpus = standard_sizes[i].vcpus;
        size->memory_bytes = standard_sizes[i].memory_bytes;
    }
}

void config_free(struct config *config) {
    for (const struct key *key = keys; key->name; key++)
        value_free(&key->type, (char *)config + key->offset);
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

static int set_key(struct config *config, const char *section, const char *name, const char *value,
                   struct failure *failure) {
    const struct key *table = keys;
    void *base = config;
    const char *size_name = after_prefix(section, SIZE_SECTION);
    if (size_name) {
        if (!*size_name || strlen(size_name) >= sizeof standard_sizes[0].name ||
            !has_only(size_name, LOWER_CASE_AND_DIGITS "-_"))
            return fail(failure, -EINVAL, "a size's name is up to 31 letters, digits and hyphens");
        table = size_keys;
        section = SIZE_SECTION;
        base = find_or_add_size(&config->sessions, size_name);
        if (!base)
            return fail(failure, -EINVAL, "there may be at most %d sizes", SIZES_MAX);
    }

    for (const struct key *key = table; key->name; key++) {
        struct failure expected;
        if (!equal(key->section, section) || !equal(key->name, name))
            continue;
        return value_parse(&key->type, value, (char *)base + key->offset, &expected) < 0
                   ? fail(failure, -EINVAL, "expected %.200s, not \"%.100s\"", expected.text, value)
                   : 0;
    }
    return fail_unknown(table, section, name, failure);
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
                 : set_key(reading->config, section, name, value, &cause)) == 0)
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
    /* Text pasted from a web page has no-break spaces. */
    for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
        space[0] = space[1] = ' ';
    if (after_prefix(line, "\xff\xfe") || after_prefix(line, "\xfe\xff"))
        fail(reading->failure, -EINVAL, "%s is in UTF-16; save it as UTF-8", reading->path);
    else if (!strchr(line, '\n') && !feof(reading->file))
        fail(reading->failure, -EINVAL, "%s:%d: the line is over %d bytes, or is not text",
             reading->path, reading->line, LINE_BYTES_MAX);
    return reading->failure->error ? NULL : line;
}

int config_read(struct config *config, const char *path, struct failure *failure) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file)
        return fail_errno(failure, "cannot read %s", path);

    /* Debian's build of inih takes its options as variables. */
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = (char *)";#";
    ini_max_line = LINE_BYTES_MAX + sizeof "\r\n";

    AUTO_JSON json_t *lines_by_key = json_object();
    struct reading reading = {config, path, file, 0, lines_by_key, failure};
    failure->error = 0;
    int line = ini_parse_stream(read_line, &reading, on_key, &reading);
    if (ferror(file))
        return fail_errno(failure, "cannot read %s", path);
    if (line != 0 && !failure->error)
        fail(failure, -EINVAL, "%s:%d: expected \"key = value\" or \"[section]\"", path, line);
    return failure->error;
}

int config_check(const struct config *config, struct failure *failure) {
    const struct session_settings *sessions = &config->sessions;
    if (!size_find(sessions, sessions->default_size))
        return fail(failure, -EINVAL, "[sessions] default_size: there is no size \"%s\"",
                    sessions->default_size);
    return 0;
}

int config_load_images(const struct config *config, struct failure *failure) {
    if (images_load(config->isolation.images_dir, failure) < 0)
        return failure->error;
    if (!image_find(config->sessions.default_image))
        return fail(failure, -ENOENT, "[sessions] default_image: there is no \"%s\" in %s",
                    config->sessions.default_image, config->isolation.images_dir);
    return 0;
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

void config_print(const struct config *config, FILE *file) {
    print_keys(keys, config, file);
    for (size_t i = 0; i < config->sessions.size_count; i++) {
        fprintf(file, "\n[" SIZE_SECTION "%s]\n", config->sessions.sizes[i].name);
        print_keys(size_keys, &config->sessions.sizes[i], file);
    }
}
