/* Sessions in the database. */
#pragma once

#include "session/session.h"
#include "store/database.h"

void record_insert(const struct session *session, int slot, query_callback *callback,
                   void *userdata);
/* Stores the state, and the end if it has come. */
void record_update(const struct session *session, query_callback *callback, void *userdata);
void record_find_ended(const char *id, session_callback *callback, void *userdata);

struct record_filter {
    const char *tenant; /* NULL: any */
    const char *state;  /* NULL: all that are live */
    json_t *labels;     /* an array of [name, value] pairs, all of which must match */
    uint64_t after, limit;
};

/* In order of creation. A row's "number" can be the next filter's `after`. */
void records_list(const struct record_filter *filter, query_callback *callback, void *userdata);
struct session *record_to_session(const json_t *row);

/* At start-up: adopts the sessions whose sandboxes still run, ends the others, and destroys every
 * sandbox that is no session's. */
void records_recover(void (*callback)(const struct failure *failure));
void records_forget_old(void);
