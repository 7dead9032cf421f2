/* What is kept of a build's output. */
#include "core/image/build_log.h"
#include "support.h"

static void write_lines(struct build_log *log, unsigned count) {
    AUTO_BUFFER struct buffer text = {0};
    for (unsigned i = 1; i <= count; i++)
        buffer_printf(&text, "%u\r", i);
    build_log_write(log, text.data, text.size);
}

static int64_t lines_made(const struct build_log *log) {
    return json_get_integer(json_array_get(log->lines, json_array_size(log->lines) - 1), "number");
}

static void a_flood_makes_few_lines_and_keeps_its_last(void **unused) {
    struct build_log log = {0};
    write_lines(&log, 2000);
    assert_int_equal(lines_made(&log), 2000);

    for (int i = 0; i < 200; i++)
        write_lines(&log, 20000);

    assert_in_range(lines_made(&log), 100000, 104000);
    assert_string_equal(build_log_last(&log), "20000");
    assert_non_null(strstr(
        json_get_string(json_array_get(log.lines, BUILD_LOG_LINES_MAX - 5), "text"), "left out"));
    json_decref(log.lines);
    buffer_free(&log.partial);
}

UNIT_TESTS(TEST(a_flood_makes_few_lines_and_keeps_its_last))
