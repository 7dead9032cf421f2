#include "store/database.h"

#include <sqlite3.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/workers.h"
#include "store/migrations.h"

#define STATEMENTS_MAX 64
#define BUSY_TIMEOUT_MS 5000

struct query {
    struct link link;
    const char *sql;
    json_t *parameters, *rows;
    struct failure failure;
    query_callback *callback;
    void *userdata;
};

static sqlite3 *database;
static struct workers *worker;
static struct job batch_job;
static struct link waiting = LIST_INITIALIZER(waiting), batch = LIST_INITIALIZER(batch);
static bool busy;

static int fail_sqlite(struct failure *failure) {
    return fail(failure, sqlite3_errcode(database) == SQLITE_FULL ? -ENOSPC : -EIO, "database: %s",
                sqlite3_errmsg(database));
}

/* Statements are kept by the address of their text. */
static sqlite3_stmt *prepare(const char *sql) {
    static struct {
        const char *sql;
        sqlite3_stmt *statement;
    } cache[STATEMENTS_MAX];

    size_t i = 0;
    while (i < STATEMENTS_MAX - 1 && cache[i].sql && cache[i].sql != sql)
        i++;
    if (cache[i].sql != sql) {
        sqlite3_finalize(cache[i].statement);
        sqlite3_prepare_v3(database, sql, -1, SQLITE_PREPARE_PERSISTENT, &cache[i].statement, NULL);
        cache[i].sql = cache[i].statement ? sql : NULL;
    }
    return cache[i].statement;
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
            json_object_set_new(row, sqlite3_column_name(statement, i),
                                type == SQLITE_INTEGER
                                    ? json_integer(sqlite3_column_int64(statement, i))
                                    : json_string((const char *)sqlite3_column_text(statement, i)));
    }
    return row;
}

static int execute(const char *sql, const json_t *parameters, json_t *rows,
                   struct failure *failure) {
    sqlite3_stmt *statement = prepare(sql);
    if (!statement)
        return fail_sqlite(failure);

    int status = SQLITE_OK;
    for (size_t i = 0; i < json_array_size(parameters) && status == SQLITE_OK; i++)
        status = bind(statement, (int)i + 1, json_array_get(parameters, i));
    if (status == SQLITE_OK)
        while ((status = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));

    int result = status == SQLITE_DONE ? 0 : fail_sqlite(failure);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

static void run_batch(struct job *job) {
    struct failure lost = {0};
    execute("BEGIN", NULL, NULL, &lost);
    LIST_FOR_EACH (struct query, query, &batch, link) {
        if (lost.error)
            break;
        /* Some errors, such as a full disk, undo the whole transaction. */
        if (execute(query->sql, query->parameters, query->rows, &query->failure) < 0 &&
            sqlite3_get_autocommit(database))
            lost = query->failure;
    }
    if (!lost.error && execute("COMMIT", NULL, NULL, &lost) == 0)
        return;

    sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    LIST_FOR_EACH (struct query, query, &batch, link)
        query->failure = lost;
}

static void start_batch(void);

static void finish_batch(struct job *job) {
    LIST_FOR_EACH (struct query, query, &batch, link) {
        bool failed = query->failure.error != 0;
        if (query->callback)
            query->callback(query->userdata, failed ? NULL : query->rows,
                            failed ? &query->failure : NULL);
        else if (failed)
            log_error("%s", query->failure.text);
        list_remove(&query->link);
        json_decref(query->parameters);
        json_decref(query->rows);
        free(query);
    }
    busy = false;
    start_batch();
}

static void start_batch(void) {
    if (busy || list_is_empty(&waiting))
        return;
    busy = true;
    list_move_all(&batch, &waiting);
    workers_submit(worker, &batch_job, run_batch, finish_batch);
}

void database_query(const char *sql, json_t *parameters, query_callback *callback, void *userdata) {
    struct query *query = NEW(struct query);
    /* A copy, since jansson marks a value while it walks it, and the loop may share this one. */
    *query = (struct query){.sql = sql,
                            .parameters = json_deep_copy(parameters),
                            .rows = json_array(),
                            .callback = callback,
                            .userdata = userdata};
    json_decref(parameters);
    list_append(&waiting, &query->link);
    start_batch();
}

bool database_is_idle(void) {
    return !busy;
}

int database_open(const char *path, struct failure *failure) {
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &database, flags, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS) != SQLITE_OK ||
        sqlite3_exec(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", NULL, NULL,
                     NULL) != SQLITE_OK)
        return fail_sqlite(failure);
    if (migrate(database, failure) < 0)
        return failure->error;
    int result = workers_start(1, &worker);
    return result < 0 ? fail_because(failure, result, "cannot start the database's thread") : 0;
}
