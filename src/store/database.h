/* The SQLite database: one connection, on a thread of its own.
 *
 * Queries run in the order in which they are made. Those that wait together share a transaction,
 * and a callback comes only after the commit. A commit survives the daemon's death; a power cut can
 * lose the last few, along with the sandboxes that they describe. */
#pragma once

#include "base/failure.h"
#include "base/json.h"

/* `rows` is an array of objects keyed by column name, or NULL with a failure. */
typedef void query_callback(void *userdata, json_t *rows, const struct failure *failure);

/* Makes or upgrades the file. This blocks. */
int database_open(const char *path, struct failure *failure);

/* `sql` is a literal; its parameters come from the array, whose reference this takes. Objects are
 * bound as JSON text. Without a callback, a failure is logged. */
void database_query(const char *sql, json_t *parameters, query_callback *callback, void *userdata);

/* Whether every query so far has been answered. */
bool database_is_idle(void);
