/* The audit: an append-only, hash-chained record of who did what. It never holds a command's text,
 * its output or a secret. Whoever acts waits for the record's commit, and is refused without it. */
#pragma once

#include "core/db/database.h"

/* The actors that are no token. */
#define ACTOR_SYSTEM "system"
#define ACTOR_GUEST "guest"

/* Of the kinds that tell of a session's lifecycle. */
#define LIFECYCLE_PREFIX "session."

/* Every kind of record, and then NULL. */
extern const char *const audit_kinds[];

struct audit_settings {
    double retention_days; /* zero: for ever */
    bool journal;
};

struct audit_entry {
    const char *kind;
    const char *actor;            /* a token's id */
    const char *tenant, *session; /* or NULL */
    json_t *details;              /* more members, or NULL; the reference is taken */
};

/* `charge` hears of the size of each record that has a tenant. */
int audit_start(const struct audit_settings *settings,
                void (*charge)(const char *tenant, size_t bytes), struct failure *failure);

/* `note` hears of each such record's tenant, once the record is committed. */
void audit_watch_lifecycle(void (*note)(const char *tenant));

void audit_add(struct transaction *transaction, struct audit_entry entry);
/* In a transaction of its own. */
void audit_record(struct audit_entry entry, query_callback *callback, void *userdata);

/* Members that are NULL or zero match all. */
struct audit_filter {
    const char *session, *tenant, *kind;
    const char *host, *destination; /* the second has a port, and needs the first */
    uint64_t since, after, limit;
    uint64_t before;       /* with this, the newest come first */
    bool is_for_lifecycle; /* of any other record, only the number is given */
};

/* In order. A row's "number" can be the next filter's `after`. */
void audit_search(const struct audit_filter *filter, query_callback *callback, void *userdata);
const char *audit_search_sql(const struct audit_filter *filter);
/* A row as the API shows it. */
json_t *audit_describe(const json_t *row);

/* Removes what is past its retention, a little at a time. */
void audit_prune(void);
