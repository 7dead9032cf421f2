#include "store/migrations.h"

#include "base/allocate.h"
#include "base/cleanup.h"

/* A database's user_version counts the steps that it has had. A released step never changes.
 * Times are microseconds since 1970. */
static const char *const steps[] = {
    /* 1 */
    "CREATE TABLE sessions ("
    "    number INTEGER PRIMARY KEY AUTOINCREMENT,"
    "    id TEXT NOT NULL UNIQUE,"
    "    tenant TEXT NOT NULL,"
    "    state TEXT NOT NULL,"
    "    reason TEXT,"
    "    settings TEXT NOT NULL," /* JSON, as the API shows it */
    "    slot INTEGER NOT NULL,"
    "    host_boot TEXT NOT NULL,"
    "    created INTEGER NOT NULL,"
    "    expires INTEGER NOT NULL,"
    "    ended INTEGER"
    ") STRICT;"
    "CREATE INDEX sessions_by_end ON sessions (ended);"
    "CREATE TABLE idempotency_keys ("
    "    tenant TEXT NOT NULL,"
    "    key TEXT NOT NULL,"
    "    fingerprint TEXT NOT NULL,"
    "    result TEXT NOT NULL," /* JSON */
    "    created INTEGER NOT NULL,"
    "    PRIMARY KEY (tenant, key)"
    ") STRICT;"
    "CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created);",
};

static int read_version(sqlite3 *database) {
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(database, "PRAGMA user_version", -1, &statement, NULL);
    int version = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int(statement, 0) : -1;
    sqlite3_finalize(statement);
    return version;
}

int migrate(sqlite3 *database, struct failure *failure) {
    const int latest = ARRAY_SIZE(steps);
    int version = read_version(database);
    if (version < 0)
        return fail(failure, -EIO, "database: %s", sqlite3_errmsg(database));
    if (version > latest)
        return fail(failure, -ENOTSUP,
                    "the database has schema %d, and this mayflyd knows only up to %d. Run the "
                    "newer release that wrote it",
                    version, latest);

    for (; version < latest; version++) {
        AUTO_FREE char *sql = format_string("BEGIN; %s PRAGMA user_version = %d; COMMIT",
                                            steps[version], version + 1);
        if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
            return fail(failure, -EIO, "database: step %d of the schema: %s", version + 1,
                        sqlite3_errmsg(database));
    }
    return 0;
}
