/* Adding up hosts' rows of usage, and writing them as CSV. */
#include "core/usage/sums.h"
#include "lib/text.h"
#include "support.h"

#define KEYS 5

static const struct prices free_of_charge;

static double amount_for(const json_t *report, const char *key, const char *measure) {
    const json_t *items = json_object_get(report, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *own = json_get_string(json_array_get(items, i), "key");
        if (own && key ? equal(own, key) : own == key)
            return json_get_number(json_array_get(items, i), measure, -1);
    }
    return 0;
}

static json_t *row_of(const char *facet, const char *key, uint64_t bytes) {
    return json_pack("{s:s, s:s?, s:I}", "facet", facet, "key", key, "egress_bytes",
                     (json_int_t)bytes);
}

static void a_labels_groups_add_up_however_hosts_share_the_rows(void **unused) {
    static const char *const keys[KEYS] = {NULL, "", "a", "A", "søk"};
    for (int round = 0; round < 300; round++) {
        AUTO_JSON json_t *parts = json_pack("[[], [], []]");
        uint64_t expected[KEYS] = {0}, total = 0;
        for (uint64_t count = random_below(40); count > 0; count--) {
            json_t *rows = json_array_get(parts, random_below(json_array_size(parts)));
            uint64_t index = random_below(KEYS), bytes = random_below(1000 * GIB);
            json_array_append_new(rows, row_of("image", NULL, bytes));
            if (keys[index])
                json_array_append_new(rows, row_of("label:team", keys[index], bytes));
            expected[index] += bytes;
            total += bytes;
        }
        AUTO_JSON json_t *report = usage_sum(parts, "label:team", &free_of_charge);
        assert_int_equal(json_get_integer(json_object_get(report, "total"), "egress_bytes"), total);
        for (size_t i = 0; i < KEYS; i++)
            assert_int_equal(amount_for(report, keys[i], "egress_bytes"), expected[i]);
    }
}

static json_t *stored(int tenant, int day, json_int_t gib) {
    return json_pack("{s:s, s:s, s:i, s:i, s:I}", "facet", "stored", "key", tenant ? "b" : "a",
                     "tenant_number", tenant, "day", day, "stored_bytes", gib * (json_int_t)GIB);
}

static void what_two_hosts_have_both_measured_is_stored_once(void **unused) {
    AUTO_JSON json_t *parts = json_pack("[[o, o, o], [o, o]]", stored(0, 1, 10), stored(0, 2, 20),
                                        stored(1, 1, 15), stored(0, 1, 12), stored(0, 2, 5));
    AUTO_JSON json_t *report = usage_sum(parts, "tenant", &(struct prices){.stored_gib_month = 60});
    const json_t *total = json_object_get(report, "total");

    assert_int_equal(amount_for(report, "a", "stored_bytes"), 20 * GIB);
    assert_int_equal(amount_for(report, "a", "stored_gib_days"), 32);
    assert_int_equal(json_get_integer(total, "stored_bytes"), 27 * GIB);
    assert_float_equal(json_get_number(total, "cost", 0), 2 * 47, 1e-6);
}

static void any_label_is_one_cell_of_text_that_reads_back(void **unused) {
    static const char alphabet[] = "=+-@\t\r\n '\",a1";
    for (int round = 0; round < 3000; round++) {
        char label[6] = "";
        for (size_t i = random_below(sizeof label); i > 0; i--)
            label[i - 1] = alphabet[random_below(sizeof alphabet - 1)];
        AUTO_JSON json_t *report = json_pack("{s:[{s:s}]}", "items", "key", label);
        AUTO_BUFFER struct buffer text = {0}, cell = {0};
        usage_append_csv(report, "day", &text);

        const char *next = strstr(text.data, "\r\n\"") + strlen("\r\n\"");
        for (buffer_printf(&cell, "%s", ""); *next != '"' || *++next == '"'; next++)
            buffer_printf(&cell, "%c", *next);
        assert_string_equal(next, ",0,0.000,0.000,0.000,0,0,0,0.000000\r\n");
        assert_int_equal(strspn(cell.data, "=+-@\t\r\n "), 0);
        assert_string_equal(cell.data + (*cell.data == '\''), label);
    }
}

UNIT_TESTS(TEST(a_labels_groups_add_up_however_hosts_share_the_rows),
           TEST(what_two_hosts_have_both_measured_is_stored_once),
           TEST(any_label_is_one_cell_of_text_that_reads_back))
