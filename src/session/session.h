/* A session: one tenant's use of one sandbox. Live sessions are in memory; the database has them
 * too, for the next daemon, and has ended ones for a week. */
#pragma once

#include "session/settings.h"

enum session_state {
    SESSION_ASSIGNED,
    SESSION_RUNNING,
    SESSION_TERMINATING,
    SESSION_TERMINATED,
    SESSION_STATE_COUNT,
};

enum end_reason {
    END_DELETED,
    END_TIMEOUT,
    END_IDLE,
    END_QUOTA,
    END_CRASHED,
    END_HOST_LOST,
    END_REASON_COUNT,
};

extern const char *const session_state_names[SESSION_STATE_COUNT];
extern const char *const end_reason_names[END_REASON_COUNT];

struct session {
    char id[SANDBOX_ID_CAPACITY]; /* first, so that an id can stand for a session in a search */
    unsigned references;
    json_t *settings; /* as the API shows them */
    enum session_state state;
    enum end_reason reason;
    uint64_t created, expires, ended; /* wall clock */

    struct sandbox *sandbox; /* NULL once it has ended */
    struct timer expiry_timer, idle_timer;
    unsigned requests_open;
    uint64_t last_request;
    /* No exec of this session may have written more. */
    uint64_t largest_output_limit;

    unsigned steps_to_end;
    bool end_is_recorded;
    struct link end_waiters;
};

typedef void session_callback(void *userdata, struct session *session,
                              const struct failure *failure);

static inline bool session_is_live(const struct session *session) {
    return session->state < SESSION_TERMINATING;
}

/* With one reference, in no table and with no sandbox. Takes the reference to `settings`. */
struct session *session_new(const char *id, json_t *settings);
void session_unref(struct session *session);
json_t *session_describe(const struct session *session);

/* Makes it live: findable, with its timers running, and ending if the sandbox dies. */
void session_activate(struct session *session, struct sandbox *sandbox);
size_t sessions_live_count(void);

/* Gives a session, live or ended, for the length of the call; NULL if there is none. May call back
 * at once. */
void session_find(const char *id, session_callback *callback, void *userdata);

/* A request holds a reference, and keeps the session from being idle. */
void session_begin_request(struct session *session);
void session_end_request(struct session *session);
void session_note_exec(struct session *session);

/* Calls back, perhaps at once, when the sandbox can no longer run and the end is on record. An
 * ended session stays as it is. `callback` may be NULL. */
void session_end(struct session *session, enum end_reason reason, void (*callback)(void *userdata),
                 void *userdata);
