/* The tools about the sandbox's files. */
#include <pthread.h>

#include "cli/mcp/tools.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/utf8.h"

#define LISTED_MAX 500
#define EDITED_BYTES_MAX (16 * MIB)
/* For what is said around a part of a file. */
#define NOTES_BYTES 300
#define NOT_TEXT "it is not text; use run_code or run_command to look into it"
#define A_FOLDER "it is a folder; use list_files"

/* The start of a file, or of the lines that are wanted. */
struct reading {
    struct buffer bytes;
    size_t most;
    uint64_t lines_to_skip, skipped_bytes;
};

/* A model may send several edits of one file at once. */
static pthread_mutex_t editing = PTHREAD_MUTEX_INITIALIZER;

static int write_file(struct tool_call *call, const struct buffer *bytes, struct failure *failure) {
    AUTO_FREE char *route = file_path_of(call->session_id, tool_argument(call, "path"));
    return client_call(
        &call->client,
        &(struct api_call){"PUT", route, .data = bytes->data ?: "", .size = bytes->size}, NULL,
        failure);
}

int tool_write_file(struct tool_call *call, struct failure *failure) {
    const json_t *content = json_object_get(call->arguments, "content");
    AUTO_BUFFER struct buffer bytes = {0};
    if (strcasecmp(tool_argument(call, "encoding") ?: "", "base64") != 0)
        buffer_append(&bytes, json_string_value(content), json_string_length(content));
    else if (!append_unbase64(&bytes, json_string_value(content)))
        return fail(failure, -EINVAL, "\"content\" is not base64 on one line");
    if (write_file(call, &bytes, failure) < 0)
        return failure->error;
    answer_say(&call->answer, "Wrote %zu bytes.", bytes.size);
    return 0;
}

static void keep(void *userdata, const char *data, size_t size) {
    struct reading *reading = userdata;
    const char *start = data, *end = data + size;
    while (reading->lines_to_skip > 0 && start < end) {
        const char *feed = memchr(start, '\n', end - start);
        reading->lines_to_skip -= feed != NULL;
        start = feed ? feed + 1 : end;
    }
    reading->skipped_bytes += start - data;
    buffer_append(&reading->bytes, start, end - start);
}

/* A file in /proc ignores a range, and a hostile one need not end. */
static bool has_room(void *userdata) {
    const struct reading *reading = userdata;
    return reading->bytes.size <= reading->most && reading->skipped_bytes <= GIB;
}

static void free_reading(struct reading *reading) {
    buffer_free(&reading->bytes);
}
#define AUTO_READING __attribute__((cleanup(free_reading)))

/* `range` may be NULL. */
static int read_start(struct tool_call *call, const char *range, struct reading *reading,
                      struct failure *failure) {
    AUTO_FREE char *route = file_path_of(call->session_id, tool_argument(call, "path"));
    int result = client_call(&call->client,
                             &(struct api_call){"GET", route, range, .receive = keep,
                                                .goes_on = has_room, .userdata = reading},
                             NULL, failure);
    if (result < 0 && result != -ECANCELED)
        return result;
    return equal(client_header(&call->client, "Content-Type"), "application/json")
               ? fail(failure, -EISDIR, A_FOLDER)
               : 0;
}

static void add_part(struct answer *answer, const struct buffer *bytes, uint64_t offset) {
    size_t start = offset ? utf8_leftover(bytes->data, bytes->size) : 0;
    size_t end = MIN(bytes->size, answer->text_max - NOTES_BYTES);
    end -= end < bytes->size ? utf8_unfinished(bytes->data, end) : 0;
    if (memchr(bytes->data, '\0', end)) {
        answer_say(answer, "[" NOT_TEXT "]");
        return;
    }
    answer_add(answer, bytes->data + start, end - start);
    if (end < bytes->size)
        answer_say(answer, "[there is more; read on with offset %lu]", offset + end);
}

static uint64_t number_of(const struct tool_call *call, const char *name, double usual) {
    return (uint64_t)MIN(json_get_number(call->arguments, name, usual), 1e18);
}

/* Each after its number. One that is too long by itself is cut. */
static int read_lines(struct tool_call *call, struct failure *failure) {
    uint64_t number = MAX(number_of(call, "line", 1), 1), left = number_of(call, "lines", 1e18);
    struct answer *answer = &call->answer;
    AUTO_READING struct reading reading = {.most = answer->text_max, .lines_to_skip = number - 1};
    struct buffer *rest = &reading.bytes;
    if (read_start(call, NULL, &reading, failure) < 0)
        return failure->error;
    if (rest->size == 0 && number > 1)
        return fail(failure, -ERANGE, "%s has no line %lu",
                    has_room(&reading) ? "the file" : "the first GiB of the file", number);
    if (rest->size > 0 && memchr(rest->data, '\0', MIN(rest->size, reading.most)))
        return fail(failure, -EINVAL, NOT_TEXT);

    AUTO_BUFFER struct buffer shown = {0};
    for (size_t room = answer->text_max - NOTES_BYTES; left > 0 && rest->size > 0; left--) {
        const char *feed = memchr(rest->data, '\n', rest->size);
        size_t size = feed ? (size_t)(feed + 1 - rest->data) : rest->size;
        if (shown.size > 0 && shown.size + size > room)
            break;
        buffer_printf(&shown, "%lu\t", number++);
        if (size > room) {
            size = room - utf8_unfinished(rest->data, room);
            answer_say(answer, "%s%.*s\n[the line is cut; read on with offset %lu]", shown.data,
                       (int)size, rest->data, reading.skipped_bytes + size);
            return 0;
        }
        buffer_append(&shown, rest->data, size);
        buffer_consume(rest, size);
    }
    answer_add(answer, shown.data ?: "", shown.size);
    if (rest->size > 0)
        answer_say(answer, "[there is more; read on with line %lu]", number);
    return 0;
}

static bool has(const struct tool_call *call, const char *name) {
    return json_is_number(json_object_get(call->arguments, name));
}

int tool_read_file(struct tool_call *call, struct failure *failure) {
    uint64_t offset = number_of(call, "offset", 0);
    if (has(call, "line") || has(call, "lines"))
        return offset ? fail(failure, -EINVAL, "give \"offset\" or lines, not both")
                      : read_lines(call, failure);
    AUTO_FREE char *range =
        format_string("Range: bytes=%lu-%lu", offset, offset + ANSWER_IMAGE_BYTES_MAX);
    AUTO_READING struct reading reading = {.most = ANSWER_IMAGE_BYTES_MAX};
    struct buffer *bytes = &reading.bytes;
    if (read_start(call, range, &reading, failure) < 0 &&
        (call->client.status != 416 || offset > 0))
        return failure->error;
    if (call->client.status == 200)
        buffer_consume(bytes, MIN(offset, bytes->size));
    if (bytes->size > 0 &&
        (offset > 0 || !answer_add_image(&call->answer, bytes->data, bytes->size)))
        add_part(&call->answer, bytes, offset);
    return 0;
}

/* A model writes line feeds, whatever ends the file's lines. */
static void take_text(const struct tool_call *call, const char *name, bool has_returns,
                      struct buffer *text) {
    const json_t *given = json_object_get(call->arguments, name);
    const char *bytes = json_string_value(given);
    for (size_t i = 0; i < json_string_length(given); i++) {
        if (has_returns && bytes[i] == '\n' && (i == 0 || bytes[i - 1] != '\r'))
            buffer_append(text, "\r", 1);
        buffer_append(text, bytes + i, 1);
    }
}

/* Returns how many places it has replaced. */
static size_t replace(const struct tool_call *call, const struct buffer *file, bool has_returns,
                      struct buffer *edited) {
    AUTO_BUFFER struct buffer old = {0}, new = {0};
    take_text(call, "old_text", has_returns, &old);
    take_text(call, "new_text", has_returns, &new);
    const char *rest = file->data ?: "", *end = rest + file->size;
    size_t count = 0;
    buffer_free(edited);
    for (const char *found; old.data && edited->size <= EDITED_BYTES_MAX &&
                            (found = memmem(rest, end - rest, old.data, old.size));
         rest = found + old.size, count++) {
        buffer_append(edited, rest, found - rest);
        buffer_append(edited, new.data ?: "", new.size);
    }
    buffer_append(edited, rest, end - rest);
    return count;
}

static int edit(struct tool_call *call, struct failure *failure) {
    AUTO_READING struct reading reading = {.most = EDITED_BYTES_MAX};
    AUTO_BUFFER struct buffer edited = {0};
    const struct buffer *file = &reading.bytes;
    if (read_start(call, NULL, &reading, failure) < 0)
        return failure->error;
    const char *feed = file->size ? memchr(file->data, '\n', file->size) : NULL;
    bool has_returns = feed && feed > file->data && feed[-1] == '\r';
    size_t count =
        replace(call, file, has_returns, &edited) ?: replace(call, file, !has_returns, &edited);
    if (MAX(file->size, edited.size) > EDITED_BYTES_MAX)
        return fail(failure, -EFBIG, "a file to edit may have 16 MiB; use run_command");
    if (count == 0)
        return fail(failure, -ENOENT,
                    "\"old_text\" is not in the file; read it, and copy the text exactly");
    if (count > 1 && !json_get_bool(call->arguments, "replace_all"))
        return fail(
            failure, -EINVAL,
            "\"old_text\" is in %zu places; give more of the text around it, or set replace_all",
            count);
    if (write_file(call, &edited, failure) < 0)
        return failure->error;
    answer_say(&call->answer, "Replaced it in %zu %s.", count, count == 1 ? "place" : "places");
    return 0;
}

int tool_edit_file(struct tool_call *call, struct failure *failure) {
    if (json_string_length(json_object_get(call->arguments, "old_text")) == 0)
        return fail(failure, -EINVAL, "\"old_text\" is empty; use write_file for a new file");
    pthread_mutex_lock(&editing);
    int result = edit(call, failure);
    pthread_mutex_unlock(&editing);
    return result;
}

int tool_list_files(struct tool_call *call, struct failure *failure) {
    AUTO_FREE char *folder = format_string("%s/.", tool_argument(call, "path") ?: ".");
    AUTO_FREE char *start = file_path_of(call->session_id, equal(folder, "/.") ? "." : folder);
    AUTO_FREE char *route = format_string("%s&limit=%d", start, LISTED_MAX);
    AUTO_JSON json_t *page = NULL;
    if (client_call(&call->client, &(struct api_call){"GET", route}, &page, failure) < 0)
        return failure->error;
    const json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *type = json_get_string(item, "type") ?: "";
        answer_say(&call->answer, "%s\t%s", json_get_string(item, "name") ?: "",
                   equal(type, "file") ? format_size(json_get_integer(item, "size")).text : type);
    }
    if (json_get_string(page, "next"))
        answer_say(&call->answer, "[there are more than %d; use run_command to search them]",
                   LISTED_MAX);
    return 0;
}
