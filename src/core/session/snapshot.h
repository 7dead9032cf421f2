/* Taking a snapshot of a session. */
#pragma once

#include "core/db/idempotency.h"
#include "core/session/session.h"

struct snapshot_order {
    const char *actor;
    bool is_full;
    uint64_t lifetime;
    struct key_claim *claim; /* recorded along with it; or NULL */
    const char *name;        /* which lasts until the callback; or NULL */
};

/* `summary` is the snapshot as the API shows it, or NULL with a failure. */
typedef void snapshot_callback(void *userdata, json_t *summary, const struct failure *failure);

/* Takes its turn, and leaves a paused session paused. */
void session_snapshot(struct session *session, const struct snapshot_order *order,
                      snapshot_callback *callback, void *userdata);
