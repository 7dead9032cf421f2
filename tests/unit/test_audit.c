/* The audit's chain and searches. */
#include "cli/chain.h"
#include "core/db/audit.h"
#include "core/db/connection.h"
#include "lib/cleanup.h"
#include "mayfly/audit_chain.h"
#include "support.h"

#define RECORDS 20

static struct failure failure;

static json_t *make_chain(void) {
    json_t *records = json_array();
    struct digest_text hash = {""};
    for (int number = 1; number <= RECORDS; number++) {
        json_t *record =
            json_pack("{s:s, s:I}", "kind", "test", "value", (json_int_t)random_below(1000));
        AUTO_FREE char *text = json_to_sorted_string(record);
        hash = audit_hash(hash.text, text);
        json_object_update_new(record,
                               json_pack("{s:i, s:s}", "number", number, "hash", hash.text));
        json_array_append_new(records, record);
    }
    return records;
}

static int verify(const json_t *records, const char *head) {
    struct chain_check check = {.known = RECORDS, .known_hash = head};
    int result = 0;
    for (size_t i = 0; i < json_array_size(records) && result == 0; i++)
        result = chain_check_add(&check, json_array_get(records, i), &failure);
    struct failure at_end;
    return chain_check_end(&check, &at_end) < 0 ? at_end.error : result;
}

static void any_one_change_to_a_chain_is_found(void **unused) {
    for (int round = 0; round < 500; round++) {
        AUTO_JSON json_t *records = make_chain();
        AUTO_FREE char *head =
            strdup(json_get_string(json_array_get(records, RECORDS - 1), "hash"));
        assert_int_equal(verify(records, head), 0);

        size_t index = random_below(RECORDS);
        json_t *record = json_array_get(records, index);
        const char *members[] = {"value", "number", "hash", "added"};
        if (round % 3 == 0)
            json_array_remove(records, index);
        else if (round % 3 == 1)
            json_array_insert(records, random_below(RECORDS), record);
        else
            json_object_set_new(record, members[random_below(4)], json_integer(1000));
        assert_int_equal(verify(records, head), -EBADMSG);
    }
}

static void each_search_reads_an_index(void **unused) {
    static struct database_connection connection;
    assert_int_equal(connection_open(&connection, "audit.db", true, &failure), 0);
    const struct {
        struct audit_filter filter;
        const char *plan;
    } cases[] = {
        {{.session = "s", .tenant = "t"}, "USING INDEX audit_by_session (session=? AND rowid>?"},
        {{.host = "h", .tenant = "t"}, "USING INDEX audit_by_host (host=? AND rowid>?"},
        {{.tenant = "t"}, "USING INDEX audit_by_tenant (tenant=? AND rowid>?"},
        {{.since = 1}, "INDEX audit_by_time (time>?)"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        static char queries[ARRAY_SIZE(cases)][1024];
        snprintf(queries[i], sizeof queries[i], "EXPLAIN QUERY PLAN %s",
                 audit_search_sql(&cases[i].filter));
        AUTO_JSON json_t *rows = json_array();
        assert_int_equal(connection_run(&connection, queries[i], NULL, rows, &failure), 0);
        AUTO_FREE char *plan = json_to_string(rows);
        assert_contains(plan, cases[i].plan);
        assert_null(strstr(plan, "SCAN"));
        assert_null(strstr(plan, "TEMP B-TREE"));
    }
}

UNIT_TESTS(TEST(any_one_change_to_a_chain_is_found), TEST(each_search_reads_an_index))
