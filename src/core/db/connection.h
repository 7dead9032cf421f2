/* One connection to the database. Every call blocks. */
#pragma once

#include <sqlite3.h>

#include "lib/failure.h"
#include "lib/json.h"
#include "mayfly/state_folder.h"

#define STATEMENTS_MAX 128

struct database_connection {
    sqlite3 *handle;
    /* Statements are kept by the address of their text. */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } cache[STATEMENTS_MAX];
};

/* For writing, it makes or upgrades the file. */
int connection_open(struct database_connection *connection, const char *path, bool writes,
                    struct failure *failure);
/* Appends the result to `rows`, which may be NULL. Fails with -ENOSPC or -EIO. */
int connection_run(struct database_connection *connection, const char *sql,
                   const json_t *parameters, json_t *rows, struct failure *failure);
