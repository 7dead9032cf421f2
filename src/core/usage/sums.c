#include "core/usage/sums.h"

#include <math.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* A spreadsheet runs a cell that begins with one of these. The apostrophe is there so that the
 * guard can be undone. */
#define FORMULA_STARTS "=+-@\t\r\n '"

static const struct {
    const char *name, *column;
    double unit; /* of the column */
    int decimals;
} measures[MEASURE_COUNT] = {
    [MEASURE_SESSIONS] = {"sessions", "sessions", 1},
    [MEASURE_VCPU_SECONDS] = {"vcpu_seconds", "vcpu_ms", 1000, 3},
    [MEASURE_GIB_SECONDS] = {"gib_seconds", "mib_ms", 1024 * 1000, 3},
    [MEASURE_CPU_SECONDS] = {"cpu_seconds", "cpu_ms", 1000, 3},
    [MEASURE_EGRESS_BYTES] = {"egress_bytes", "egress_bytes", 1},
    [MEASURE_DOWNLOAD_BYTES] = {"download_bytes", "download_bytes", 1},
    [MEASURE_STORED_BYTES] = {"stored_bytes", "", 1},
    [MEASURE_STORED_GIB_DAYS] = {"stored_gib_days", "", GIB, 6},
};
#define COST_DECIMALS 6

/* In the columns' own units, which keeps the sums whole. */
struct group {
    char *key; /* NULL for what has none */
    double amounts[MEASURE_COUNT];
};

struct groups {
    struct buffer all;
    json_t *places; /* by key */
};

/* The first is the one without a key. */
static double *amounts_of(struct groups *groups, const char *key) {
    size_t place = key ? json_get_integer(groups->places, key) : 0;
    if (key && place == 0) {
        place = groups->all.size / sizeof(struct group);
        json_object_set_new(groups->places, key, json_integer((json_int_t)place));
        buffer_append(&groups->all, &(struct group){copy_string(key)}, sizeof(struct group));
    }
    return ((struct group *)groups->all.data)[place].amounts;
}

static void add_row(double *amounts, const json_t *row, double sign) {
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        amounts[i] += sign * json_get_number(row, measures[i].column, 0);
}

static double keep_most(json_t *object, const char *key, double amount) {
    double before = json_get_number(object, key, 0);
    json_object_set_new(object, key, json_real(fmax(before, amount)));
    return fmax(amount - before, 0);
}

static void add_stored(double *amounts, json_t *days, const char *day, double growth) {
    json_object_set_new(days, day, json_real(json_get_number(days, day, 0) + growth));
    amounts[MEASURE_STORED_BYTES] =
        fmax(amounts[MEASURE_STORED_BYTES], json_get_number(days, day, 0));
    amounts[MEASURE_STORED_GIB_DAYS] += growth;
}

/* Several hosts may have measured one tenant on one day. */
static void add_storage(struct groups *groups, double *total, const json_t *row, json_t *seen) {
    const char *key = json_get_string(row, "key");
    json_int_t day = json_get_integer(row, "day");
    AUTO_FREE char *of_tenant = format_string("tenant %lld %ld", day,
                                              json_get_integer(row, "tenant_number")),
                   *of_group = format_string("group %lld %s", day, key ?: ""),
                   *of_all = format_string("all %lld", day);
    double growth = keep_most(seen, of_tenant, json_get_number(row, "stored_bytes", 0));
    add_stored(amounts_of(groups, key), seen, of_group, growth);
    add_stored(total, seen, of_all, growth);
}

static json_t *rounded(double amount, int decimals) {
    double scale = pow(10, decimals);
    amount = fmin(fmax(amount, 0), 0x1p62);
    return decimals ? json_real(round(amount * scale) / scale) : json_integer((json_int_t)amount);
}

static json_t *describe(json_t *item, const double *sums, const struct prices *prices) {
    double amounts[MEASURE_COUNT];
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        amounts[i] = sums[i] / measures[i].unit;
        json_object_set_new(item, measures[i].name, rounded(amounts[i], measures[i].decimals));
    }
    if (prices_are_set(prices))
        json_object_set_new(item, "cost", rounded(cost_of(prices, amounts), COST_DECIMALS));
    return item;
}

static int by_key(const void *a, const void *b) {
    const char *first = ((const struct group *)a)->key, *second = ((const struct group *)b)->key;
    return first && second ? strcmp(first, second) : !first - !second;
}

static bool is_empty(const struct group *group) {
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        if (group->amounts[i] > 0)
            return false;
    return true;
}

/* Every session is under its image, so what no value of a label has is the difference. */
json_t *usage_sum(const json_t *parts, const char *by, const struct prices *prices) {
    AUTO_JSON json_t *places = json_object(), *seen = json_object();
    struct groups groups = {.places = places};
    double total[MEASURE_COUNT] = {0};
    buffer_append(&groups.all, &(struct group){0}, sizeof(struct group));
    for (size_t i = 0; i < json_array_size(parts); i++) {
        for (size_t j = 0; j < json_array_size(json_array_get(parts, i)); j++) {
            const json_t *row = json_array_get(json_array_get(parts, i), j);
            const char *facet = json_get_string(row, "facet");
            if (equal(facet, "stored")) {
                add_storage(&groups, total, row, seen);
                continue;
            }
            add_row(amounts_of(&groups, json_get_string(row, "key")), row, 1);
            add_row(equal(facet, "image") ? total : amounts_of(&groups, NULL), row,
                    equal(facet, "image") ? 1 : -1);
        }
    }
    struct group *all = (struct group *)groups.all.data;
    size_t count = groups.all.size / sizeof *all;
    json_t *items = json_array();
    qsort(all, count, sizeof *all, by_key);
    for (struct group *group = all; group < all + count; free(group++->key))
        if (!is_empty(group))
            json_array_append_new(
                items, describe(json_pack("{s:s?}", "key", group->key), group->amounts, prices));
    buffer_free(&groups.all);
    return json_pack("{s:o, s:o}", "items", items, "total", describe(json_object(), total, prices));
}

static void append_text(struct buffer *text, const char *value) {
    buffer_printf(text, "\"%s", *value && strchr(FORMULA_STARTS, *value) ? "'" : "");
    for (; *value; value++)
        buffer_printf(text, *value == '"' ? "%c\"" : "%c", *value);
    buffer_printf(text, "\"");
}

/* RFC 4180. */
void usage_append_csv(const json_t *report, const char *by, struct buffer *text) {
    const json_t *items = json_object_get(report, "items");
    bool has_cost = json_object_get(json_object_get(report, "total"), "cost");
    append_text(text, by);
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        buffer_printf(text, ",%s", measures[i].name);
    buffer_printf(text, "%s\r\n", has_cost ? ",cost" : "");
    for (size_t line = 0; line < json_array_size(items); line++) {
        const json_t *item = json_array_get(items, line);
        if (json_get_string(item, "key"))
            append_text(text, json_get_string(item, "key"));
        for (size_t i = 0; i < MEASURE_COUNT; i++)
            buffer_printf(text, ",%.*f", measures[i].decimals,
                          json_get_number(item, measures[i].name, 0));
        if (has_cost)
            buffer_printf(text, ",%.*f", COST_DECIMALS, json_get_number(item, "cost", 0));
        buffer_printf(text, "\r\n");
    }
}
