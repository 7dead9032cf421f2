/* Making a session: admit it, obtain a sandbox, tell the agent whose it is, give it its network,
 * and record it. */
#pragma once

#include "core/session/admission.h"
#include "core/session/operation.h"
#include "core/storage/snapshots.h"

struct session_plan {
    struct tenant *tenant;
    const char *actor;
    const char *purpose;       /* NULL unless the daemon wants it for itself */
    const struct image *image; /* for that purpose, whatever the policy allows; or NULL */
    struct shape shape;
    struct disk_rate disk_rate;
    json_t *settings;        /* as the API will show them */
    json_t *assignment;      /* for the agent: user, cwd, env, processes, volumes and sudo */
    json_t *secrets;         /* its own, with their values; NULL if it asks for none at all */
    struct key_claim *claim; /* recorded along with the session; or NULL */

    /* For one that starts from a snapshot, or from its shape's capture. */
    struct stored *source; /* or NULL */
    json_t *network;       /* as network_describe gives it */
    json_t *host_class;    /* lent */
};

enum creation_outcome {
    CREATED,
    CREATE_OVER_QUOTA,
    CREATE_NO_CAPACITY,
    CREATE_INVALID,      /* the guest has no such user, or cannot mount a volume */
    CREATE_START_FAILED, /* the session exists, ended, with its console kept */
    CREATE_NOT_RECORDED,
    CREATE_REFUSED, /* for its snapshot or a volume, with a failure as the store has them */
};

/* It starts with only its plan. */
struct creation {
    struct session_plan plan;
    enum creation_outcome outcome;
    struct failure failure;
    const char *stage; /* at which the start has failed */
    struct session *session;

    struct reservation reservation;
    struct operation operation;
    uint64_t began;
    int slot;
};

/* With the plan's JSON and its source. */
void creation_release(struct creation *creation);
#define AUTO_CREATION __attribute__((cleanup(creation_release)))

WAITS void session_create(struct creation *creation);

/* For a fork: its first steps, for one that has its reservation. After a success the session has
 * its network, but is frozen and not on record, and its operation is open. */
WAITS void session_prepare(struct creation *creation);
/* From the failure of a reservation. */
enum creation_outcome admission_outcome(const struct failure *failure);

/* Zero if a create that names nothing would be admitted and can be expected to start. */
int sessions_check_ready(struct failure *failure);
