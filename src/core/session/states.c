#include "core/session/states.h"

#include <strings.h>

#define TO(state) (1u << SESSION_##state)
#define TO_ACTIVE (TO(ASSIGNED) | TO(RUNNING))
#define TO_HALTED (TO(SNAPSHOTTING) | TO(PAUSING))

/* A move back undoes a step that has failed. */
// clang-format off
const struct session_state_row session_states[SESSION_STATE_COUNT] = {
    [SESSION_STARTING] =     {"assigned",     CLAIMS_ALL,     false, TO(TERMINATING) | TO_ACTIVE},
    [SESSION_ASSIGNED] =     {"assigned",     CLAIMS_ALL,     false, TO(TERMINATING) | TO_HALTED | TO(RUNNING) | TO(STARTING)},
    [SESSION_RUNNING] =      {"running",      CLAIMS_ALL,     false, TO(TERMINATING) | TO_HALTED | TO(STARTING)},
    [SESSION_SNAPSHOTTING] = {"snapshotting", CLAIMS_ALL,     false, TO(TERMINATING) | TO_ACTIVE},
    [SESSION_PAUSING] =      {"paused",       CLAIMS_ALL,     true,  TO(TERMINATING) | TO(PAUSED) | TO_ACTIVE},
    [SESSION_PAUSED] =       {"paused",       CLAIMS_MEMORY,  true,  TO(TERMINATING) | TO(RESUMING)},
    [SESSION_RESUMING] =     {"paused",       CLAIMS_ALL,     true,  TO(TERMINATING) | TO(RUNNING) | TO(PAUSED)},
    [SESSION_TERMINATING] =  {"terminating",  CLAIMS_NOTHING, false, TO(TERMINATED)},
    [SESSION_TERMINATED] =   {"terminated",   CLAIMS_NOTHING, false, 0},
};
// clang-format on

const char *const pauser_names[PAUSER_COUNT] = {
    [PAUSED_BY_CALLER] = "caller",
    [PAUSED_BY_TIMEOUT] = "timeout",
    [PAUSED_BY_HOST] = "host",
    [PAUSED_BY_OUTAGE] = "outage",
};

const char *const end_reason_names[END_REASON_COUNT] = {
    [END_DELETED] = "deleted",     [END_TIMEOUT] = "timeout",
    [END_IDLE] = "idle",           [END_QUOTA] = "quota",
    [END_ABUSE] = "abuse",         [END_CRASHED] = "crashed",
    [END_HOST_LOST] = "host-lost", [END_STORE_FAILED] = "store-failed",
};

enum session_state session_state_named(const char *name) {
    enum session_state state = 0;
    while (state < SESSION_STATE_COUNT && strcasecmp(name, session_states[state].name) != 0)
        state++;
    return state;
}
