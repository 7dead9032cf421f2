/* The SQLite database: one connection that writes and two that read, each on its own thread.
 *
 * Transactions run in the order in which they are committed. Those that wait together reach the
 * disk together, and a callback comes only after that. A commit survives the daemon's death. A
 * power cut can lose the last few, along with the sandboxes that they describe, but not those that
 * are durable. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/task.h"

struct transaction;

/* `rows` is an array of objects keyed by column name, or NULL with a failure. */
typedef void query_callback(void *userdata, json_t *rows, const struct failure *failure);

/* Makes or upgrades the file. This blocks. */
int database_open(const char *path, struct failure *failure);
/* For start-up, before any other reading: reads, blocks, and returns the rows, or NULL. */
json_t *database_query_now(const char *sql, json_t *parameters, struct failure *failure);

struct transaction *transaction_new(void);
/* One that also survives a power cut, and so waits for the disk. */
struct transaction *transaction_new_durable(void);
/* `sql` is a literal; its parameters come from the array, whose reference this takes. Objects are
 * bound as JSON text. */
void transaction_add(struct transaction *transaction, const char *sql, json_t *parameters);
/* The same, but its rows go to `committed`, if the transaction succeeds, and not to its callback.
 */
void transaction_add_watched(struct transaction *transaction, const char *sql, json_t *parameters,
                             void (*committed)(json_t *rows));
/* All of it takes effect, or none. Without a callback, a failure is logged. */
void transaction_commit(struct transaction *transaction, query_callback *callback, void *userdata);

/* `ret_rows` may be NULL. */
WAITS int transaction_commit_and_wait(struct transaction *transaction, json_t **ret_rows,
                                      struct failure *failure);
/* In place of its commit: none of it takes effect, and the callback hears of that failure. */
void transaction_refuse(struct transaction *transaction, const struct failure *failure,
                        query_callback *callback, void *userdata);

/* A transaction of one statement. */
void database_query(const char *sql, json_t *parameters, query_callback *callback, void *userdata);
/* A reading by key. It sees all that was committed before it, and holds up no write. */
void database_look_up(const char *sql, json_t *parameters, query_callback *callback,
                      void *userdata);
/* The same, for one that may be slow. Owners, such as tenants, take turns; NULL is one too. */
void database_search(const char *owner, const char *sql, json_t *parameters,
                     query_callback *callback, void *userdata);

/* Whether every transaction so far has been answered. */
bool database_is_idle(void);
/* Whether one has failed in the last few seconds. */
bool database_is_failing(void);
