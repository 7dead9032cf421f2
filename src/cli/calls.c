#include "cli/calls.h"

#include "cli/table.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define JSON_FILE_BYTES_MAX (4 * MIB)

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
        const char *value = *pattern == '*' ? *argument++ : NULL;
        /* An empty one would leave the path of another route. */
        if (value)
            append_escaped(path, *value ? value : "-");
        else
            buffer_printf(path, "%c", *pattern);
    }
}

int call_with_arguments(struct invocation *invocation, struct api_call call, json_t **ret_reply,
                        struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    fill_pattern(invocation, call.path, &path);
    call.path = path.data;
    return client_call(&invocation->client, &call, ret_reply, failure);
}

static int send_and_print(struct invocation *invocation, struct api_call call,
                          struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    int result = call_with_arguments(invocation, call, &reply, failure);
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

int list_and_print(struct invocation *invocation, const char *pattern, const char *columns,
                   struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    fill_pattern(invocation, pattern, &path);
    if (invocation->wants_json)
        return client_list(&invocation->client, path.data, print_item, NULL, failure);
    AUTO_JSON json_t *items = client_list_all(&invocation->client, path.data, failure);
    if (items)
        print_table(items, columns);
    return items ? 0 : failure->error;
}

void print_made(const struct invocation *invocation, const json_t *made, const char *member) {
    if (invocation->wants_json)
        print_json(made, true);
    else
        puts(json_get_string(made, member) ?: "");
}
