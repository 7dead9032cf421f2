#include "core/image/build_log.h"

#include <string.h>

#include "core/db/database.h"
#include "lib/clock.h"
#include "lib/wait.h"

#define LINE_BYTES_MAX 1000
/* Lines cost the event loop time, so it keeps only the last ones of each write; and very few once
 * a build has printed more than anybody reads. */
#define LINES_AT_ONCE 2000
#define FLOOD_LINES 100000
#define FLOOD_LINES_AT_ONCE 4

static const json_t *last_line(const struct build_log *log) {
    return json_array_get(log->lines, json_array_size(log->lines) - 1);
}

static void end_line(struct build_log *log) {
    if (log->partial.size == 0)
        return;
    log->lines = log->lines ?: json_array();
    json_array_append_new(log->lines,
                          json_pack("{s:I, s:s, s:o}", "number",
                                    (json_int_t)json_get_integer(last_line(log), "number") + 1,
                                    "time", format_exact_time(wall_now()).text, "text",
                                    json_repaired(log->partial.data, log->partial.size)));
    if (json_array_size(log->lines) > BUILD_LOG_LINES_MAX)
        json_array_remove(log->lines, 0);
    buffer_consume(&log->partial, log->partial.size);
}

static bool is_end(char byte) {
    return byte == '\n' || byte == '\r' || byte == '\0';
}

static const char *start_of_last(size_t lines, const char *data, size_t size) {
    const char *start = data + size, *earliest = start - MIN(size, lines * LINE_BYTES_MAX);
    while (start > earliest && (!is_end(start[-1]) || lines-- > 0))
        start--;
    return start;
}

void build_log_write(struct build_log *log, const char *data, size_t size) {
    bool is_flooded = json_get_integer(last_line(log), "number") > FLOOD_LINES;
    const char *start = start_of_last(is_flooded ? FLOOD_LINES_AT_ONCE : LINES_AT_ONCE, data, size);
    if (start > data) {
        buffer_printf(&log->partial, "[%td bytes are left out]", start - data);
        end_line(log);
    }
    for (const char *byte = start; byte < data + size; byte++) {
        if (is_end(*byte) || log->partial.size == LINE_BYTES_MAX)
            end_line(log);
        if (!is_end(*byte))
            buffer_append(&log->partial, byte, 1);
    }
}

const char *build_log_last(struct build_log *log) {
    end_line(log);
    return json_get_string(last_line(log), "text") ?: "";
}

void build_log_save(struct build_log *log, uint64_t image) {
    end_line(log);
    if (log->lines && image)
        AWAIT(NULL, IGNORED, database_query, "INSERT OR REPLACE INTO build_logs VALUES (?, ?)",
              json_pack("[I, O]", (json_int_t)image, log->lines));
    json_decref(log->lines);
    buffer_free(&log->partial);
    *log = (struct build_log){0};
}

int build_log_load(uint64_t image, json_t **ret_lines, struct failure *failure) {
    AUTO_JSON json_t *rows = NULL;
    int result =
        AWAIT(&rows, failure, database_look_up, "SELECT log FROM build_logs WHERE image = ?",
              json_pack("[I]", (json_int_t)image));
    *ret_lines = json_get_parsed(json_array_get(rows, 0), "log") ?: json_array();
    return result;
}
