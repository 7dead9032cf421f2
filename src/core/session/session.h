/* A session: one tenant's use of one sandbox. Live sessions are in memory; the database has them
 * too, for the next daemon, and has ended ones for a week. */
#pragma once

#include "core/session/activity.h"
#include "core/session/history.h"
#include "core/session/network/state.h"
#include "core/session/states.h"
#include "core/tenant/token.h"

#define STORED_NAME_CAPACITY (SANDBOX_ID_CAPACITY + 24)
#define PAUSED_TTL_DEFAULT_S (7L * 24 * 3600)

struct agent_call;
struct operation;

/* Its execs whose start is in the audit, and whose exit is not yet. */
struct open_execs {
    struct link execs;
    size_t count;
    struct agent_call *call;
    size_t asked; /* how many execs that call is about */
    uint64_t rests_until;
    struct timer timer;
    uint64_t stopped_since, stopped_since_wall; /* zero while their deadlines draw nearer */
};

/* What the abuse detectors remember of it. */
struct suspicion {
    uint64_t cpu_time, host_hits, guest_hits; /* at the last sample */
    uint64_t busy_time, last_inspection;
    char signature[256]; /* of mining, that the host has seen; or empty */
    const char *signature_source;
    struct streak hits, probes;
    json_t *probed; /* the destinations of that streak, as keys; or NULL */
    bool has_news;  /* an exec has ended since the guest was last asked about its limits */
    bool is_asking;
    unsigned reported; /* a bit for each detector */
};

/* What a fleet remembers of it. */
struct migration {
    bool has_settled_keys; /* the idempotency keys that made it */
    bool is_leaving;
    uint64_t rests_until; /* after a failure to leave */
};

struct session {
    char id[SANDBOX_ID_CAPACITY]; /* first, so that an id can stand for a session in a search */
    unsigned references;
    json_t *settings;   /* as the API shows them */
    json_t *host_class; /* that it needs; NULL if that is not on record */

    enum session_state state;
    enum residence residence;
    enum pauser paused_by;
    struct operation *operation;                 /* that holds it; or NULL */
    struct link waiting_operations;              /* in order */
    struct cancellation cancellation;            /* by its end, of all of those */
    uint64_t created, expires, paused_at, ended; /* wall clock */

    struct usage usage;  /* as last measured */
    uint64_t cpu_before; /* what the sandbox had used before it was this session's, less what
                          * earlier sandboxes used for it; so it may have wrapped */

    uint64_t metered_at;    /* on the monotonic clock; zero if that is not known */
    uint64_t metered_until; /* likewise: its end, which may get on record much later */
    bool was_metered;       /* by this daemon */
    bool has_died_unseen;   /* while no daemon ran, so that nobody knows when */

    /* These are for a live one. */
    struct link link;
    struct tenant *tenant;
    struct resources resources;           /* that admission counts for it now */
    struct sandbox *sandbox;              /* NULL while it is in the store */
    char stored_as[STORED_NAME_CAPACITY]; /* empty unless it is in the store */
    bool has_run;                         /* an exec */
    bool pause_stores;                    /* its pause was asked to go to the store at once */
    struct activity activity;
    struct usage_history history;
    struct migration migration;
    struct open_execs open_execs;
    struct suspicion suspicion;
    struct network network;
    uint64_t unstorable_until;              /* for want of memory */
    uint64_t usage_stored_at, disk_sampled; /* the monitor's */
    unsigned restless_samples; /* in a row, in which it has used CPU though it is paused */
    struct timer expiry_timer, idle_timer, storing_timer;
    unsigned requests_open,
        visits_open; /* the second are those of them with no token of their own */
    uint64_t last_request;
    uint64_t largest_output_limit; /* no exec of it may have written more */

    /* These are for one that has ended. */
    enum end_reason reason;
    char ended_by[TOKEN_ID_CAPACITY];
    json_t *end_details; /* for the audit, or NULL */
    struct wait_queue end_waiters;
};

/* What happens low down and starts an operation, which lies higher up. */
extern const struct session_events {
    void (*ended)(struct session *session, bool is_on_record);
    void (*timed_out)(struct session *session, enum end_reason reason);
    void (*lost_gateway)(struct session *session);
    void (*starved)(struct sandbox *sandbox);
} * session_events;

static inline bool session_is_live(const struct session *session) {
    return session_states[session->state].claim != CLAIMS_NOTHING;
}

static inline bool session_is_paused(const struct session *session) {
    return session_states[session->state].is_paused;
}

static inline bool session_is_evicted(const struct session *session) {
    return session_is_paused(session) && session->paused_by == PAUSED_BY_HOST;
}

/* With one reference, in no table and with no sandbox. Takes the reference to `settings`. */
struct session *session_new(const char *id, json_t *settings);
struct session *session_ref(struct session *session);
void session_unref(struct session *session);
/* The same, for a variable. */
void session_release(struct session **session);
#define AUTO_SESSION __attribute__((cleanup(session_release)))

const char *session_tenant_name(const struct session *session);
/* Zero if it has none of that name. */
uint64_t session_limit(const struct session *session, const char *name);
/* The sizes of the volumes that a session with these settings writes, summed. */
uint64_t written_volume_bytes(const json_t *settings);
/* All that it needs in order to run. */
struct resources session_needs(const struct session *session);
/* An entry about this session. */
struct audit_entry session_entry(const struct session *session, const char *kind, const char *actor,
                                 json_t *details);
void session_note_usage(struct session *session, const struct usage *usage);

/* Makes it findable. With a tenant, it is also live, and counted by admission. */
void session_register(struct session *session, struct tenant *tenant);
/* Once its end is on record. */
void session_forget(struct session *session);
/* One that is live, or whose end is not yet on record; or NULL. */
struct session *session_in_memory(const char *id);
const struct link *sessions_live(void);
size_t sessions_live_count(void);

/* Both keep admission's count in step, and do nothing once it has ended. A move that the table
 * lacks is a bug, and aborts. */
void session_move(struct session *session, enum session_state state);
void session_reside(struct session *session, enum residence residence);

/* A request holds a reference, and one that uses the session keeps it from being idle. */
void session_begin_request(struct session *session);
void session_end_request(struct session *session, bool was_use);

/* Cancels its operations; delete.c does the rest. An ended session stays as it is. `details` may be
 * NULL, and its reference is taken. */
void session_end(struct session *session, enum end_reason reason, json_t *details);
/* Ends it for a limit that it passed. */
void session_end_for_quota(struct session *session, const char *limit);
