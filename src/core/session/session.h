/* A session: one tenant's use of one sandbox. Live sessions are in memory; the database has them
 * too, for the next daemon, and has ended ones for a week. */
#pragma once

#include "core/session/abuse.h"
#include "core/session/activity.h"
#include "core/session/admission.h"
#include "core/session/history.h"
#include "core/session/network/network.h"
#include "core/session/open_execs.h"
#include "core/session/operation.h"
#include "core/tenant/token.h"

#define STORED_NAME_CAPACITY (SANDBOX_ID_CAPACITY + 24)
#define PAUSED_TTL_DEFAULT_S (7L * 24 * 3600)

enum session_state {
    SESSION_ASSIGNED,
    SESSION_RUNNING,
    SESSION_SNAPSHOTTING,
    SESSION_PAUSED,
    SESSION_TERMINATING,
    SESSION_TERMINATED,
    SESSION_STATE_COUNT,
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

enum pauser {
    PAUSED_BY_CALLER,
    PAUSED_BY_TIMEOUT,
    /* The host resumes these by itself. The first keeps the time at which it expires. */
    PAUSED_BY_HOST,
    PAUSED_BY_OUTAGE,
    PAUSER_COUNT,
};

extern const char *const pauser_names[PAUSER_COUNT];
extern const char *const session_state_names[SESSION_STATE_COUNT];
extern const char *const end_reason_names[END_REASON_COUNT];

/* What a fleet adds. */
struct travel {
    bool is_parked;        /* as it is now */
    bool has_settled_keys; /* the idempotency keys that made it */
    bool is_leaving;
    bool has_left;        /* to this host, it has then ended */
    uint64_t rests_until; /* after a failure to leave */
};

struct session {
    char id[SANDBOX_ID_CAPACITY]; /* first, so that an id can stand for a session in a search */
    unsigned references;
    json_t *settings; /* as the API shows them */
    json_t *needs; /* of a host, as in core/sandbox/host_class.h; NULL if that is not on record */
    enum session_state state;
    enum end_reason reason;
    uint64_t created, expires, ended; /* wall clock */

    struct usage usage;  /* as last measured */
    uint64_t cpu_before; /* what the sandbox had used before it was this session's, less what
                          * earlier sandboxes used for it; so it may have wrapped */

    /* These are for a live one. */
    struct link link;
    struct tenant *tenant;
    struct resources resources; /* that admission counts for it now */
    struct sandbox *sandbox;    /* NULL while it is in the store */
    unsigned restless_samples;  /* in a row, in which it has used CPU though it is paused */
    bool has_run;               /* an exec */
    uint64_t paused_at;         /* wall clock */
    enum pauser paused_by;
    bool pause_stores;                    /* it was asked to go to the store at once */
    char stored_as[STORED_NAME_CAPACITY]; /* empty unless it is in the store */
    struct activity activity;
    struct usage_history history;
    uint64_t unstorable_until; /* for want of memory */
    struct travel travel;
    struct open_execs open_execs;
    struct suspicion suspicion;
    struct network network;
    struct errand birth; /* the first, which lasts until it is on record and thawed */
    struct link errands; /* the one that is under way, and those that wait for it */
    uint64_t usage_stored_at, cpu_time_stored, disk_sampled; /* the monitor's */
    struct timer expiry_timer, idle_timer, storing_timer;
    unsigned requests_open;
    uint64_t last_request;
    /* No exec of this session may have written more. */
    uint64_t largest_output_limit;

    char ended_by[TOKEN_ID_CAPACITY];
    json_t *end_details; /* for the audit, or NULL */
    unsigned steps_to_end;
    bool end_needs_record; /* not before its creation has one */
    struct link end_waiters;
};

typedef void session_callback(void *userdata, struct session *session,
                              const struct failure *failure);

static inline bool session_is_live(const struct session *session) {
    return session->state < SESSION_TERMINATING;
}

/* With one reference, in no table and with no sandbox. Takes the reference to `settings`. */
struct session *session_new(const char *id, json_t *settings);
struct session *session_ref(struct session *session);
void session_unref(struct session *session);
json_t *session_describe(const struct session *session);
json_t *session_describe_usage(const struct session *session);
/* Which limit it passed, or what the store lacked; NULL after any other end. */
const char *session_end_cause(const struct session *session);
const char *session_tenant_name(const struct session *session);
/* Zero if it has none of that name. */
uint64_t session_limit(const struct session *session, const char *name);
/* An entry about this session. */
struct audit_entry session_entry(const struct session *session, const char *kind, const char *actor,
                                 json_t *details);

/* Before the daemon stops. Returns whether any request was open. */
bool sessions_interrupt_requests(void);

/* Makes it live: findable, counted by admission, with its timers running, and ending if the sandbox
 * dies. One that is in the store has none. */
void session_activate(struct session *session, struct tenant *tenant, struct sandbox *sandbox);
/* A sandbox that has died meanwhile ends it. */
void session_attach(struct session *session, struct sandbox *sandbox);
/* All that it needs in order to run. */
struct resources session_needs(const struct session *session);
/* In place of what admission has counted for it so far. */
void session_hold(struct session *session, const struct resources *resources);
/* Returns false, and does nothing, if that state cannot follow. */
bool session_move(struct session *session, enum session_state state);
/* By its tenant's max_lifetime_s; or UINT64_MAX. */
uint64_t session_end_of_life(const struct session *session);
/* After a change to its settings, or to when it expires. */
void session_restart_timers(struct session *session);
const struct link *sessions_live(void);
size_t sessions_live_count(void);
/* Or has an end that is not yet on record. */
bool session_lives(const char *id);
/* The one that does, or NULL. */
struct session *session_in_memory(const char *id);
void session_note_usage(struct session *session, const struct usage *usage);

/* Gives a session, live or ended, for the length of the call; NULL if there is none. May call back
 * at once. */
void session_find(const char *id, session_callback *callback, void *userdata);

/* A request holds a reference, and keeps the session from being idle. */
void session_begin_request(struct session *session);
void session_end_request(struct session *session);
void session_note_exec(struct session *session);
void session_note_snapshotting(struct session *session, bool is_snapshotting);

/* An ended session stays as it is. `details` may be NULL, and its reference is taken. */
void session_end(struct session *session, enum end_reason reason, json_t *details);
/* Forgets one that another host owns now. */
void session_let_go(struct session *session, const char *host);
/* Ends it for a limit that it passed. */
void session_end_for_quota(struct session *session, const char *limit);
void session_delete(struct session *session, const char *actor);
/* Calls back, perhaps at once, when the sandbox can no longer run and the end is on record, or has
 * failed to be. */
void session_await_end(struct session *session, void (*callback)(void *userdata), void *userdata);
/* Records the end of one that is not active, since its sandbox went while no daemon ran. */
void session_bury(struct session *session, enum end_reason reason);
