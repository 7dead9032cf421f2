#include "cli/verb.h"

#include <getopt.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/run.h"

#define OPTIONS_MAX 16
#define COLUMNS_MAX 8
#define JSON_FILE_BYTES_MAX (4 * MIB)

struct table {
    const char *names[COLUMNS_MAX];
    size_t widths[COLUMNS_MAX], count;
    json_t *rows;
};

static void print_help(const struct verb *verbs, const char *command, FILE *file) {
    fputs("Usage:\n", file);
    for (const struct verb *verb = verbs; verb->command; verb++)
        if (equal(verb->command, command))
            fprintf(file, "\n  mayfly %s %s %s\n      %s\n", command, verb->name, verb->synopsis,
                    verb->summary);
    fputs("\n--json prints a list as one line of JSON for each item.\n", file);
}

/* Returns 1 if help was asked for. */
static int read_options(const struct verb *verb, int argc, char **argv,
                        struct invocation *invocation, struct failure *failure) {
    struct option options[OPTIONS_MAX] = {{"help", no_argument, NULL, 'h'},
                                          {"json", no_argument, NULL, 'j'}};
    AUTO_FREE char *names = copy_string(verb->options ?: "");
    char *rest = *names ? names : NULL;
    for (size_t i = 2; rest && i < OPTIONS_MAX - 1; i++)
        options[i] = (struct option){strsep(&rest, " "), required_argument, NULL, 'v'};

    for (int option, index; (option = getopt_long(argc, argv, "h", options, &index)) != -1;) {
        if (option == 'h')
            return 1;
        if (option == '?')
            return fail(failure, -EINVAL, "see `mayfly %s --help`", verb->command);
        invocation->wants_json |= option == 'j';
        if (option != 'v')
            continue;
        json_object_update_missing_new(invocation->options,
                                       json_pack("{s:[]}", options[index].name));
        json_array_append_new(json_object_get(invocation->options, options[index].name),
                              json_repaired_string(optarg));
    }
    invocation->arguments = argv + optind;
    if (argc - optind < verb->least || argc - optind > verb->most)
        return fail(failure, -EINVAL, "expected: mayfly %s %s %s", verb->command, verb->name,
                    verb->synopsis);
    return 0;
}

int verbs_run(const struct verb *verbs, int argc, char **argv) {
    const char *command = argv[0];
    bool is_named = argc > 1 && argv[1][0] != '-';
    const struct verb *verb = verbs;
    while (verb->command &&
           !(equal(verb->command, command) && (!is_named || equal(verb->name, argv[1]))))
        verb++;
    if (!verb->command) {
        log_error("there is no command \"%s %s\"", command, argv[1]);
        print_help(verbs, command, stderr);
        return EXIT_MAYFLY_FAILED;
    }

    struct failure failure;
    struct invocation invocation = {.options = json_object()};
    int result = read_options(verb, argc - is_named, argv + is_named, &invocation, &failure);
    if (result > 0)
        print_help(verbs, command, stdout);
    else if (result == 0)
        result = client_open(&invocation.client, &failure) ?: verb->run(&invocation, &failure);
    if (result >= 0)
        return EXIT_SUCCESS;
    log_error("%s", failure.text);
    return result == -EBADMSG ? EXIT_FAILURE : EXIT_MAYFLY_FAILED;
}

const char *option_of(const struct invocation *invocation, const char *name) {
    const json_t *values = json_object_get(invocation->options, name);
    return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

static void print_json(const json_t *value, bool on_one_line) {
    json_dumpf(value, stdout,
               JSON_REAL_PRECISION(15) | (on_one_line ? JSON_COMPACT : JSON_INDENT(2)));
    putchar('\n');
}

json_t *read_json_file(const char *path, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    int result = read_file(equal(path, "-") ? NULL : path, JSON_FILE_BYTES_MAX, &text);
    json_error_t error;
    json_t *value = result < 0 ? NULL
                               : json_loads(after_prefix(text.data, "\xef\xbb\xbf") ?: text.data,
                                            JSON_REJECT_DUPLICATES, &error);
    if (result < 0)
        fail_because(failure, result, "cannot read %s", path);
    else if (!value)
        fail(failure, -EINVAL, "%s:%d: expected JSON, in UTF-8: %s", path, error.line, error.text);
    return value;
}

FILE *open_upload(const char *path, struct failure *failure) {
    FILE *file = equal(path, "-") ? stdin : fopen(path, "re");
    if (!file)
        fail_errno(failure, "cannot read %s", path);
    return file;
}

static void fill_pattern(const struct invocation *invocation, const char *pattern,
                         struct buffer *path) {
    for (char **argument = invocation->arguments; *pattern; pattern++) {
        if (*pattern == '*')
            append_escaped(path, *argument++);
        else
            buffer_printf(path, "%c", *pattern);
    }
}

static int send_and_print(struct invocation *invocation, struct api_call call,
                          struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    fill_pattern(invocation, call.path, &path);
    call.path = path.data;
    AUTO_JSON json_t *reply = NULL;
    int result = client_call(&invocation->client, &call, &reply, failure);
    if (reply)
        print_json(reply, invocation->wants_json);
    return result;
}

int call_and_print(struct invocation *invocation, const char *method, const char *pattern,
                   const json_t *body, struct failure *failure) {
    return send_and_print(invocation, (struct api_call){method, pattern, .json = body}, failure);
}

int upload_and_print(struct invocation *invocation, const char *pattern, const char *path,
                     struct failure *failure) {
    AUTO_FCLOSE FILE *file = open_upload(path, failure);
    return file ? send_and_print(invocation, (struct api_call){"PUT", pattern, .upload = file},
                                 failure)
                : failure->error;
}

static int print_item(void *unused, json_t *item, struct failure *failure) {
    print_json(item, true);
    return ferror(stdout) ? fail_errno(failure, "cannot write the output") : 0;
}

/* Text that could steer a terminal is shown as JSON. */
static json_t *cell_of(json_t *value) {
    const char *text = json_string_value(value);
    if (!value || json_is_null(value))
        return json_string("-");
    if (text && has_only(text, LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ -_.:@/"))
        return json_incref(value);
    AUTO_FREE char *shown = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    return json_string(shown);
}

static int add_row(void *userdata, json_t *item, struct failure *failure) {
    struct table *table = userdata;
    json_t *row = json_array();
    for (size_t i = 0; i < table->count; i++) {
        json_t *cell =
            item ? cell_of(json_object_get(item, table->names[i])) : json_string(table->names[i]);
        table->widths[i] = MAX(table->widths[i], json_string_length(cell));
        json_array_append_new(row, cell);
    }
    return json_array_append_new(table->rows, row);
}

int list_and_print(struct invocation *invocation, const char *pattern, const char *columns,
                   struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    fill_pattern(invocation, pattern, &path);
    if (invocation->wants_json)
        return client_list(&invocation->client, path.data, print_item, NULL, failure);

    AUTO_FREE char *names = copy_string(columns);
    AUTO_JSON json_t *rows = json_array();
    struct table table = {.rows = rows};
    for (char *rest = names; rest && table.count < COLUMNS_MAX;)
        table.names[table.count++] = strsep(&rest, " ");
    add_row(&table, NULL, failure);
    if (client_list(&invocation->client, path.data, add_row, &table, failure) < 0)
        return failure->error;
    for (size_t row = 0; row < json_array_size(rows); row++)
        for (size_t i = 0; i < table.count; i++)
            printf("%-*s%s", i + 1 < table.count ? (int)table.widths[i] : 0,
                   json_string_value(json_array_get(json_array_get(rows, row), i)),
                   i + 1 < table.count ? "  " : "\n");
    return 0;
}
