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

static void a_database_of_schema_1_opens_whole(void **unused) {
    static const char schema_1[] =
        "CREATE TABLE sessions (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
        " tenant TEXT NOT NULL, state TEXT NOT NULL, reason TEXT, settings TEXT NOT NULL,"
        " slot INTEGER NOT NULL, host_boot TEXT NOT NULL, created INTEGER NOT NULL,"
        " expires INTEGER NOT NULL, ended INTEGER) STRICT;"
        "INSERT INTO sessions VALUES (7, 'h1-a', 'default', 'running', NULL, '{}', 3, 'b', 1, 2, "
        "NULL);"
        "PRAGMA user_version = 1";
    sqlite3 *database;
    struct failure failure;
    assert_int_equal(sqlite3_open("old.db", &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, schema_1, NULL, NULL, NULL), SQLITE_OK);

    assert_int_equal(migrate(database, &failure), 0);

    sqlite3_stmt *query;
    sqlite3_prepare_v2(
        database,
        "SELECT id || state || slot || policy FROM sessions JOIN tenants ON tenant = name", -1,
        &query, NULL);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    assert_string_equal(sqlite3_column_text(query, 0), "h1-arunning3{}");
    sqlite3_finalize(query);
    sqlite3_close(database);
}

UNIT_TESTS(TEST(a_database_keeps_its_rows_and_a_newer_one_is_refused),
           TEST(a_database_of_schema_1_opens_whole))
