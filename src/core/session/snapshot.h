/* Taking a snapshot of a session. */
#pragma once

#include "core/session/session.h"

struct snapshot_order {
    const char *actor;
    bool is_full;
    uint64_t lifetime;
    struct key_claim *claim; /* recorded along with it; or NULL */
    const char *name;        /* or NULL */
};

/* It leaves a paused session paused. Gives the snapshot as the API shows it. */
WAITS int session_snapshot(struct session *session, const struct snapshot_order *order,
                           json_t **ret_summary, struct failure *failure);
