/* Making a session: admit it, obtain a sandbox, tell the agent whose it is, give it its
 * network, and record it. */
#pragma once

#include "core/db/idempotency.h"
#include "core/session/session.h"

struct session_plan {
    struct tenant *tenant;
    const char *actor;
    struct shape shape;
    struct disk_rate disk_rate;
    json_t *settings;        /* as the API will show them */
    json_t *assignment;      /* for the agent: user, cwd, env, processes and volumes */
    json_t *secrets;         /* its own, with their values; NULL if it asks for none at all */
    struct key_claim *claim; /* recorded along with the session; or NULL */

    /* For one that starts from a snapshot, or from its shape's capture. */
    struct stored *source; /* or NULL */
    json_t *network;       /* as network_describe gives it */
    json_t *needs;         /* of a host; lent */
    bool is_one_of_many;   /* the caller records it, thaws it, and ends its birth */
};

/* Its JSON. */
void session_plan_free(struct session_plan *plan);

enum creation_outcome {
    CREATED,
    CREATE_OVER_QUOTA,
    CREATE_NO_CAPACITY,
    CREATE_INVALID,      /* the guest has no such user, or cannot mount a volume */
    CREATE_START_FAILED, /* the session exists, ended, with its console kept */
    CREATE_NOT_RECORDED,
    CREATE_REFUSED, /* for its snapshot, with a failure as the store has them */
};

struct creation_result {
    enum creation_outcome outcome;
    struct session *session;
    const char *stage;
    const struct failure *failure;
};

typedef void creation_callback(void *userdata, const struct creation_result *result);

/* Takes the plan's JSON. The rest of it lasts until the callback, which may come at once. */
void session_create(const struct session_plan *plan, creation_callback *callback, void *userdata);

/* Zero if a create that names nothing would be admitted and can be expected to start. */
int sessions_check_ready(struct failure *failure);
