#include "core/db/connection.h"

#include "core/db/migrations.h"
#include "lib/allocate.h"
#include "mayfly/audit_chain.h"

#define BUSY_TIMEOUT_MS 5000

static int fail_sqlite(const struct database_connection *connection, struct failure *failure) {
    int code = sqlite3_errcode(connection->handle);
    if (code == SQLITE_NOMEM || sqlite3_extended_errcode(connection->handle) == SQLITE_IOERR_NOMEM)
        abort_for_memory();
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return fail(failure, -EIO,
                    DATABASE_FILE
                    " is damaged: %s. Put a backup in its place, or what `sqlite3 " DATABASE_FILE
                    " .recover` saves of it",
                    sqlite3_errmsg(connection->handle));
    return fail(failure, code == SQLITE_FULL ? -ENOSPC : -EIO, "database: %s",
                sqlite3_errmsg(connection->handle));
}

static sqlite3_stmt *prepare(struct database_connection *connection, const char *sql) {
    typeof(&connection->cache[0]) entry = connection->cache;
    while (entry < &connection->cache[STATEMENTS_MAX - 1] && entry->sql && entry->sql != sql)
        entry++;
    if (entry->sql != sql) {
        sqlite3_finalize(entry->statement);
        sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                           &entry->statement, NULL);
        entry->sql = entry->statement ? sql : NULL;
    }
    return entry->statement;
}

static int bind(sqlite3_stmt *statement, int position, const json_t *value) {
    if (json_is_null(value))
        return sqlite3_bind_null(statement, position);
    if (json_is_integer(value))
        return sqlite3_bind_int64(statement, position, json_integer_value(value));
    if (json_is_string(value))
        return sqlite3_bind_text(statement, position, json_string_value(value), -1, SQLITE_STATIC);
    return sqlite3_bind_text(statement, position, json_to_string(value), -1, free);
}

static json_t *read_row(sqlite3_stmt *statement) {
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        if (type != SQLITE_NULL)
            json_object_set_new(
                row, sqlite3_column_name(statement, i),
                type == SQLITE_INTEGER
                    ? json_integer(sqlite3_column_int64(statement, i))
                    : json_repaired_string((const char *)sqlite3_column_text(statement, i) ?: ""));
    }
    return row;
}

int connection_run(struct database_connection *connection, const char *sql,
                   const json_t *parameters, json_t *rows, struct failure *failure) {
    sqlite3_stmt *statement = prepare(connection, sql);
    if (!statement)
        return fail_sqlite(connection, failure);

    int status = SQLITE_OK;
    for (size_t i = 0; i < json_array_size(parameters) && status == SQLITE_OK; i++)
        status = bind(statement, (int)i + 1, json_array_get(parameters, i));
    if (status == SQLITE_OK)
        while ((status = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));

    int result = status == SQLITE_DONE ? 0 : fail_sqlite(connection, failure);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

/* In SQL, so that a record links to whichever is last within its own transaction. */
static void hash_record(sqlite3_context *context, int count, sqlite3_value **arguments) {
    struct digest_text hash = audit_hash((const char *)sqlite3_value_text(arguments[0]) ?: "",
                                         (const char *)sqlite3_value_text(arguments[1]) ?: "");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant.
    sqlite3_result_text(context, hash.text, -1, SQLITE_TRANSIENT);
}

int connection_open(struct database_connection *connection, const char *path, bool writes,
                    struct failure *failure) {
    const int flags = writes ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    if (sqlite3_open_v2(path, &connection->handle, flags | SQLITE_OPEN_NOMUTEX, NULL) !=
            SQLITE_OK ||
        sqlite3_busy_timeout(connection->handle, BUSY_TIMEOUT_MS) != SQLITE_OK ||
        sqlite3_create_function(connection->handle, "audit_hash", 2,
                                SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, hash_record, NULL,
                                NULL) != SQLITE_OK ||
        sqlite3_exec(connection->handle,
                     "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                     "PRAGMA temp_store = MEMORY",
                     NULL, NULL, NULL) != SQLITE_OK)
        return fail_sqlite(connection, failure);
    return writes ? migrate(connection->handle, failure) : 0;
}
