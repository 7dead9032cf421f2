/* A session's states, and the moves between them. */
#pragma once

#include <stdbool.h>

enum session_state {
    SESSION_ASSIGNED, /* it has run nothing yet */
    SESSION_RUNNING,
    SESSION_SNAPSHOTTING,
    SESSION_PAUSED,
    SESSION_TERMINATING,
    SESSION_TERMINATED,
    /* These are never on record. The API shows each as one of the above. */
    SESSION_STARTING,
    SESSION_PAUSING,
    SESSION_RESUMING,
    SESSION_STATE_COUNT,
};

/* What admission counts for it. */
enum session_claim {
    CLAIMS_NOTHING, /* it has ended */
    CLAIMS_MEMORY,  /* and its disk, until it is in the store */
    CLAIMS_ALL,
};

extern const struct session_state_row {
    const char *name;
    enum session_claim claim;
    bool is_paused;
    unsigned next; /* a bit for each state that may follow */
} session_states[SESSION_STATE_COUNT];

/* In any letter case. SESSION_STATE_COUNT if there is none. */
enum session_state session_state_named(const char *name);

/* Where its guest is. */
enum residence {
    RESIDES_IN_MEMORY,
    RESIDES_IN_STORE,
    RESIDES_PARKED,    /* in the store, and the fleet has its record, so any host may take it */
    RESIDES_ELSEWHERE, /* another host has; to this one, it has ended */
};

enum pauser {
    PAUSED_BY_CALLER,
    PAUSED_BY_TIMEOUT,
    /* The host resumes these by itself. The first keeps the time at which it expires. */
    PAUSED_BY_HOST,
    PAUSED_BY_OUTAGE,
    PAUSER_COUNT,
};

enum end_reason {
    END_DELETED,
    END_TIMEOUT,
    END_IDLE,
    END_QUOTA,
    END_ABUSE,
    END_CRASHED,
    END_HOST_LOST,
    END_STORE_FAILED,
    END_REASON_COUNT,
};

extern const char *const pauser_names[PAUSER_COUNT];
extern const char *const end_reason_names[END_REASON_COUNT];
