/* Sessions in the database. */
#pragma once

#include "core/session/session.h"

/* Each adds the change, and its audit record. */
void record_creation(const struct session *session, int slot, const char *actor,
                     struct transaction *transaction);
void record_end(const struct session *session, struct transaction *transaction);
/* `changes` has the settings to replace, and `secrets` is all its own as they will be. */
void record_change(const struct session *session, json_t *changes, const json_t *secrets,
                   uint64_t expires, const char *actor, struct transaction *transaction);
/* `cause` may be NULL. */
void record_pause(const struct session *session, enum pauser by, uint64_t expires,
                  const char *actor, const char *cause, struct transaction *transaction);
void record_storing(const struct session *session, const char *name,
                    struct transaction *transaction);
void record_resume(const struct session *session, int slot, uint64_t expires, const char *actor,
                   struct transaction *transaction);

void record_departure(const struct session *session, struct transaction *transaction);

/* For another host: all that there is of a stored session, with its secrets in the clear. */
void record_export(struct session *session, query_callback *callback, void *userdata);
/* Puts such a one on record as this host's, and makes it live. */
void record_import(json_t *exported, const char *from, int64_t moves, query_callback *callback,
                   void *userdata);

/* These store what is not audited. */
void record_state(const struct session *session);
void record_usage(const struct session *session, struct transaction *transaction);

void record_find_ended(const char *id, session_callback *callback, void *userdata);

struct record_filter {
    json_t *tenants;   /* an array of names; NULL: any */
    const char *state; /* NULL: all that are live */
    json_t *labels;    /* an array of [name, value] pairs, all of which must match */
    uint64_t after, limit;
};

/* In order of creation. A row's "number" can be the next filter's `after`. */
void records_list(const struct record_filter *filter, query_callback *callback, void *userdata);
struct session *record_to_session(const json_t *row);

/* At start-up: adopts the sessions whose sandboxes still run or that are in the store, ends the
 * others, and destroys every sandbox that is no session's. This blocks. */
int records_recover(struct failure *failure);
void records_forget_old(void);
