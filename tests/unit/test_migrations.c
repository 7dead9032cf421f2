#include "store/migrations.h"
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

UNIT_TESTS(TEST(a_database_keeps_its_rows_and_a_newer_one_is_refused))
