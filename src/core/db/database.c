#include "core/db/database.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/db/connection.h"
#include "lib/allocate.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "lib/wait.h"

#define FAILING_FOR (5 * SECOND)

struct statement {
    struct link link;
    const char *sql;
    json_t *parameters, *rows;
    void (*committed)(json_t *rows);
};

struct transaction {
    struct link link;
    /* These three are for a reading. */
    struct job job;
    struct reader *reader;
    char owner[64];
    struct link statements;
    bool is_durable;
    json_t *rows;
    struct failure failure;
    query_callback *callback;
    void *userdata;
};

struct reader {
    struct database_connection connection;
    struct workers *thread;
    struct link waiting;
    bool is_busy;
};

static struct database_connection writer;
static struct reader finder, searcher;
static struct workers *writing_thread;
static struct job batch_job;
static struct link waiting = LIST_INITIALIZER(waiting), batch = LIST_INITIALIZER(batch);
static bool busy;
static uint64_t failing_until;

struct transaction *transaction_new(void) {
    struct transaction *transaction = NEW(struct transaction);
    list_init(&transaction->statements);
    transaction->rows = json_array();
    return transaction;
}

struct transaction *transaction_new_durable(void) {
    struct transaction *transaction = transaction_new();
    transaction->is_durable = true;
    return transaction;
}

void transaction_add_watched(struct transaction *transaction, const char *sql, json_t *parameters,
                             void (*committed)(json_t *rows)) {
    struct statement *statement = NEW(struct statement);
    /* A copy, since jansson marks a value while it walks it, and the loop may share this one. */
    *statement = (struct statement){
        .sql = sql,
        .parameters = json_deep_copy(parameters),
        .rows = committed ? json_array() : json_incref(transaction->rows),
        .committed = committed,
    };
    json_decref(parameters);
    list_append(&transaction->statements, &statement->link);
}

void transaction_add(struct transaction *transaction, const char *sql, json_t *parameters) {
    transaction_add_watched(transaction, sql, parameters, NULL);
}

static int run_statements(struct database_connection *connection, struct transaction *transaction) {
    LIST_FOR_EACH (struct statement, statement, &transaction->statements, link)
        if (connection_run(connection, statement->sql, statement->parameters, statement->rows,
                           &transaction->failure) < 0)
            return transaction->failure.error;
    return 0;
}

static void finish(struct transaction *transaction) {
    const struct failure *failure = transaction->failure.error ? &transaction->failure : NULL;
    LIST_FOR_EACH (struct statement, statement, &transaction->statements, link) {
        if (statement->committed && !failure)
            statement->committed(statement->rows);
        json_decref(statement->parameters);
        json_decref(statement->rows);
        free(statement);
    }
    if (transaction->callback)
        transaction->callback(transaction->userdata, failure ? NULL : transaction->rows, failure);
    else if (failure)
        log_error("%s", failure->text);
    json_decref(transaction->rows);
    free(transaction);
}

static int command(const char *sql, struct failure *failure) {
    return connection_run(&writer, sql, NULL, NULL, failure);
}

/* One that fails is undone alone, unless its error, such as a full disk, has undone them all. */
static int run_within_batch(struct transaction *transaction, struct failure *lost) {
    if (command("SAVEPOINT one", lost) < 0)
        return lost->error;
    if (run_statements(&writer, transaction) < 0 && command("ROLLBACK TO one", lost) < 0) {
        *lost = transaction->failure;
        return lost->error;
    }
    return command("RELEASE one", lost);
}

static void run_batch(struct job *job) {
    bool is_durable = false;
    LIST_FOR_EACH (struct transaction, transaction, &batch, link)
        is_durable |= transaction->is_durable;
    if (is_durable)
        sqlite3_exec(writer.handle, "PRAGMA synchronous = FULL", NULL, NULL, NULL);

    struct failure lost = {0};
    command("BEGIN IMMEDIATE", &lost);
    LIST_FOR_EACH (struct transaction, transaction, &batch, link)
        if (lost.error || run_within_batch(transaction, &lost) < 0)
            break;
    if (lost.error || command("COMMIT", &lost) < 0) {
        sqlite3_exec(writer.handle, "ROLLBACK", NULL, NULL, NULL);
        LIST_FOR_EACH (struct transaction, transaction, &batch, link)
            transaction->failure = lost;
    }
    if (is_durable)
        sqlite3_exec(writer.handle, "PRAGMA synchronous = NORMAL", NULL, NULL, NULL);
}

static void start_batch(void);

static void finish_batch(struct job *job) {
    LIST_FOR_EACH (struct transaction, transaction, &batch, link) {
        list_remove(&transaction->link);
        if (transaction->failure.error) {
            failing_until = monotonic_now() + FAILING_FOR;
            metric_add(METRIC_DATABASE_FAILURES, 1, NO_LABELS);
        }
        finish(transaction);
    }
    busy = false;
    start_batch();
}

static void start_batch(void) {
    if (busy || list_is_empty(&waiting))
        return;
    busy = true;
    list_move_all(&batch, &waiting);
    workers_submit(writing_thread, &batch_job, run_batch, finish_batch);
}

void transaction_commit(struct transaction *transaction, query_callback *callback, void *userdata) {
    transaction->callback = callback;
    transaction->userdata = userdata;
    list_append(&waiting, &transaction->link);
    start_batch();
}

void transaction_refuse(struct transaction *transaction, const struct failure *failure,
                        query_callback *callback, void *userdata) {
    transaction->failure = *failure;
    transaction->callback = callback;
    transaction->userdata = userdata;
    finish(transaction);
}

void database_query(const char *sql, json_t *parameters, query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new();
    transaction_add(transaction, sql, parameters);
    transaction_commit(transaction, callback, userdata);
}

static void run_reading(struct job *job) {
    struct transaction *reading = CONTAINER_OF(job, struct transaction, job);
    run_statements(&reading->reader->connection, reading);
}

static void start_reading(struct reader *reader);

/* The owner's other readings go to the back. */
static void finish_reading(struct job *job) {
    struct transaction *done = CONTAINER_OF(job, struct transaction, job);
    struct reader *reader = done->reader;
    struct link same_owner = LIST_INITIALIZER(same_owner);
    LIST_FOR_EACH (struct transaction, reading, &reader->waiting, link) {
        if (reader == &searcher && equal(reading->owner, done->owner)) {
            list_remove(&reading->link);
            list_append(&same_owner, &reading->link);
        }
    }
    list_move_all(&reader->waiting, &same_owner);
    reader->is_busy = false;
    start_reading(reader);
    finish(done);
}

static void start_reading(struct reader *reader) {
    struct transaction *reading = LIST_FIRST(&reader->waiting, struct transaction, link);
    if (reader->is_busy || !reading)
        return;
    reader->is_busy = true;
    list_remove(&reading->link);
    workers_submit(reader->thread, &reading->job, run_reading, finish_reading);
}

static void queue_reading(void *userdata, json_t *rows, const struct failure *failure) {
    struct transaction *reading = userdata;
    list_append(&reading->reader->waiting, &reading->link);
    start_reading(reading->reader);
}

static void read_with(struct reader *reader, const char *owner, const char *sql, json_t *parameters,
                      query_callback *callback, void *userdata) {
    struct transaction *reading = transaction_new();
    transaction_add(reading, sql, parameters);
    snprintf(reading->owner, sizeof reading->owner, "%s", owner ?: "");
    reading->reader = reader;
    reading->callback = callback;
    reading->userdata = userdata;
    if (busy)
        transaction_commit(transaction_new(), queue_reading, reading);
    else
        queue_reading(reading, NULL, NULL);
}

void database_look_up(const char *sql, json_t *parameters, query_callback *callback,
                      void *userdata) {
    read_with(&finder, NULL, sql, parameters, callback, userdata);
}

void database_search(const char *owner, const char *sql, json_t *parameters,
                     query_callback *callback, void *userdata) {
    read_with(&searcher, owner, sql, parameters, callback, userdata);
}

json_t *database_query_now(const char *sql, json_t *parameters, struct failure *failure) {
    AUTO_JSON json_t *rows = json_array();
    int result = connection_run(&finder.connection, sql, parameters, rows, failure);
    json_decref(parameters);
    return result < 0 ? NULL : json_incref(rows);
}

bool database_is_idle(void) {
    return !busy;
}

bool database_is_failing(void) {
    return monotonic_now() < failing_until;
}

static int open_on_thread(struct database_connection *connection, const char *path,
                          struct workers **ret_thread, struct failure *failure) {
    if (connection_open(connection, path, connection == &writer, failure) < 0)
        return failure->error;
    int result = workers_start(1, ret_thread);
    return result < 0 ? fail_because(failure, result, "cannot start a thread for the database") : 0;
}

int database_open(const char *path, struct failure *failure) {
    list_init(&finder.waiting);
    list_init(&searcher.waiting);
    return open_on_thread(&writer, path, &writing_thread, failure)
               ?: open_on_thread(&finder.connection, path, &finder.thread, failure)
               ?: open_on_thread(&searcher.connection, path, &searcher.thread, failure);
}

int transaction_commit_and_wait(struct transaction *transaction, json_t **ret_rows,
                                struct failure *failure) {
    return AWAIT(ret_rows, failure, transaction_commit, transaction);
}
