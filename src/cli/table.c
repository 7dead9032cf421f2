#include "cli/table.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define COLUMNS_MAX 12

void print_json(const json_t *value, bool on_one_line) {
    json_dumpf(value, stdout,
               JSON_REAL_PRECISION(15) | (on_one_line ? JSON_COMPACT : JSON_INDENT(2)));
    putchar('\n');
}

/* Text that could steer a terminal is shown as JSON. */
static json_t *cell_of(json_t *value) {
    const char *text = json_string_value(value);
    if (!value || json_is_null(value) || (json_is_object(value) && !json_object_size(value)))
        return json_string("-");
    if (text && has_only(text, LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ -_.:@/%"))
        return json_incref(value);
    AUTO_FREE char *shown = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    return json_string(shown);
}

void print_table(const json_t *items, const char *columns) {
    const char *names[COLUMNS_MAX];
    size_t widths[COLUMNS_MAX] = {0}, count = 0;
    AUTO_FREE char *copy = copy_string(columns);
    for (char *rest = copy; rest && count < COLUMNS_MAX;)
        names[count++] = strsep(&rest, " ");

    AUTO_JSON json_t *cells = json_array();
    for (size_t row = 0; row <= json_array_size(items); row++) {
        for (size_t i = 0; i < count; i++) {
            json_t *cell = row ? cell_of(json_object_get(json_array_get(items, row - 1), names[i]))
                               : json_string(names[i]);
            widths[i] = MAX(widths[i], json_string_length(cell));
            json_array_append_new(cells, cell);
        }
    }
    for (size_t place = 0; place < json_array_size(cells);)
        for (size_t i = 0; i < count; i++)
            printf("%-*s%s", i + 1 < count ? (int)widths[i] : 0,
                   json_string_value(json_array_get(cells, place++)), i + 1 < count ? "  " : "\n");
}

struct size_text format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double amount = (double)bytes;
    for (; amount >= KIB; unit++)
        amount /= KIB;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, amount, units[unit]);
    return size;
}
