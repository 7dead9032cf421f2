#include "core/db/migrations.h"
#include "support.h"

static void a_database_keeps_its_rows_and_a_newer_one_is_refused(void **unused) {
    sqlite3 *database;
    struct failure failure;
    assert_int_equal(sqlite3_open("mayfly.db", &database), SQLITE_OK);
    assert_int_equal(migrate(database, &failure), 0);

    const char *insert = "INSERT INTO idempotency_keys VALUES ('t', 'k', 'f', '{}', 1)";
    assert_int_equal(sqlite3_exec(database, insert, NULL, NULL, NULL), SQLITE_OK);
    assert_int_equal(migrate(database, &failure), 0);
    assert_int_equal(sqlite3_exec(database, insert, NULL, NULL, NULL), SQLITE_CONSTRAINT);

    sqlite3_exec(database, "PRAGMA user_version = 999", NULL, NULL, NULL);
    assert_int_equal(migrate(database, &failure), -ENOTSUP);
    assert_contains(failure.text, "schema 999");
    sqlite3_close(database);
}

/* Today's schema, less what the steps after the first have added. */
static void a_database_of_schema_6_opens_whole(void **unused) {
    static const char back_to_6[] =
        "ALTER TABLE sessions DROP COLUMN needs; ALTER TABLE sessions DROP COLUMN paused_by;"
        "ALTER TABLE sessions DROP COLUMN cause; DROP TABLE open_transfers;"
        "ALTER TABLE volumes DROP COLUMN size; ALTER TABLE volumes DROP COLUMN written_under;"
        "ALTER TABLE volumes DROP COLUMN writer; DROP TABLE build_logs;"
        "ALTER TABLE sessions DROP COLUMN metered_ms; DROP TABLE usage;"
        "ALTER TABLE sessions DROP COLUMN metered_cpu_ms; DROP TABLE usage_copies;"
        "ALTER TABLE sessions DROP COLUMN metered_egress; DROP TABLE webhooks;"
        "ALTER TABLE sessions DROP COLUMN metered_download;"
        "INSERT INTO sessions (id, tenant, state, settings, slot, host_boot, created, expires,"
        " usage) VALUES ('h1-a', 'default', 'running', '{}', 3, 'b', 1, 2,"
        " json_object('cpu_us', 9000, 'cpu_before_us', 2000, 'destinations',"
        " json_array(json_object('egress_bytes', 5), json_object('egress_bytes', 3))));"
        "PRAGMA user_version = 6";
    sqlite3 *database;
    struct failure failure;
    assert_int_equal(sqlite3_open("old.db", &database), SQLITE_OK);
    assert_int_equal(migrate(database, &failure), 0);
    assert_int_equal(sqlite3_exec(database, back_to_6, NULL, NULL, NULL), SQLITE_OK);

    assert_int_equal(migrate(database, &failure), 0);

    sqlite3_stmt *query;
    sqlite3_prepare_v2(database,
                       "SELECT id || state || slot || policy || metered_cpu_ms || metered_egress"
                       " FROM sessions JOIN tenants"
                       " ON tenant = name WHERE coalesce(needs, paused_by, cause) IS NULL",
                       -1, &query, NULL);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    assert_string_equal(sqlite3_column_text(query, 0), "h1-arunning3{}78");
    sqlite3_finalize(query);
    sqlite3_close(database);
}

static void a_schema_that_no_release_wrote_is_refused(void **unused) {
    sqlite3 *database;
    struct failure failure;
    assert_int_equal(sqlite3_open("older.db", &database), SQLITE_OK);
    sqlite3_exec(database, "PRAGMA user_version = 5", NULL, NULL, NULL);
    assert_int_equal(migrate(database, &failure), -ENOTSUP);
    assert_contains(failure.text, "schema 5");
    sqlite3_close(database);
}

UNIT_TESTS(TEST(a_database_keeps_its_rows_and_a_newer_one_is_refused),
           TEST(a_database_of_schema_6_opens_whole),
           TEST(a_schema_that_no_release_wrote_is_refused))
