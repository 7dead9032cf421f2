/* Sessions in the database. */
#pragma once

#include "core/session/session.h"

/* Each adds the change, and its audit record. */
void record_creation(const struct session *session, int slot, const char *actor,
                     struct transaction *transaction);
void record_end(const struct session *session, struct transaction *transaction);
/* `changes` has the settings to replace, and `secrets` is all its own as they will be. */
void record_change(struct session *session, json_t *changes, const json_t *secrets,
                   uint64_t expires, const char *actor, struct transaction *transaction);
/* `cause` may be NULL. */
void record_pause(struct session *session, enum pauser by, uint64_t expires, const char *actor,
                  const char *cause, struct transaction *transaction);
void record_storing(const struct session *session, const char *name, json_t *settings,
                    struct transaction *transaction);
void record_resume(const struct session *session, int slot, uint64_t expires, const char *actor,
                   struct transaction *transaction);

void record_departure(const struct session *session, struct transaction *transaction);

/* For another host: all that there is of a stored session, with its secrets in the clear. */
WAITS int record_export(const struct session *session, json_t **ret_row, struct failure *failure);
/* Puts such a one on record as this host's. Gives its whole row, in an array. */
WAITS int record_import(json_t *exported, const char *from, int64_t moves, json_t **ret_rows,
                        struct failure *failure);

/* These store what is not audited. */
void record_state(const struct session *session);
void record_usage(struct session *session, struct transaction *transaction);

/* In a transaction of its own, unless the session has ended. */
void record_usage_alone(struct session *session);

/* Likewise for those tenants' sessions, or with NULL for all, unless they were within `age`. */
void records_meter(const json_t *tenants, uint64_t age);

/* The two moves that are stored but not audited. A paused session stays paused. */
void session_note_exec(struct session *session);
void session_note_snapshotting(struct session *session, bool is_snapshotting);

void record_find_ended(const char *id, query_callback *callback, void *userdata);

struct record_filter {
    json_t *tenants;   /* an array of names; NULL: any */
    const char *state; /* NULL: all that are live */
    json_t *labels;    /* an array of [name, value] pairs, all of which must match */
    uint64_t after, limit;
    bool is_newest_first;
};

/* In order of creation. A row's "number" can be the next filter's `after`. */
void records_list(const struct record_filter *filter, query_callback *callback, void *userdata);
struct session *record_to_session(const json_t *row);

void record_load_secrets(struct session *session, const json_t *row);
bool record_is_of_this_boot(const json_t *row);

/* At start-up: the whole rows of those that had not ended, or NULL. This blocks. */
json_t *records_read_live(struct failure *failure);
void records_forget_old(void);
