/* A session's open execs: those whose start is in the audit, and whose exit is not yet.
 *
 * A request that follows an exec reports its exit. For the others, the ledger keeps one call to the
 * agent open. The agent enforces an exec's timeout; if it does not, the ledger ends the session. */
#pragma once

#include "core/db/audit.h"
#include "lib/list.h"
#include "lib/loop.h"

#define OPEN_EXECS_MAX 10000

struct session;

struct ledger {
    struct link execs;
    size_t count;
    struct agent_call *call;
    size_t asked; /* how many execs that call is about */
    uint64_t rests_until;
    struct timer timer;
    bool is_stopped;
    uint64_t held_since, held_since_wall; /* zero unless it is held */
};

struct exec_opening {
    const char *id, *actor;
    uint64_t timeout; /* zero: none */
    const char *sign; /* of mining, in its command; or NULL */
    json_t *details;  /* for the audit; the reference is taken */
};

void ledger_init(struct ledger *ledger);
void ledger_free(struct ledger *ledger);
/* From [id, actor, started, deadline, sign] arrays. A review must follow. `now`
 * is on the wall clock: for a paused session, when it was paused. */
void ledger_load(struct ledger *ledger, const json_t *rows, uint64_t now);
void ledger_review(struct ledger *ledger);

/* The exec may start once this has succeeded, and the caller follows it. May call back at once. */
void ledger_open(struct ledger *ledger, const struct exec_opening *opening,
                 query_callback *callback, void *userdata);
/* These two do nothing if the exec is not open. */
void ledger_unfollow(struct ledger *ledger, const char *id);
void ledger_close(struct ledger *ledger, const char *id, const json_t *exit);
/* While the guest stands still, so do the deadlines. */
void ledger_hold(struct ledger *ledger, uint64_t since_wall);
void ledger_release(struct ledger *ledger);

/* That of any open exec, or NULL. */
const char *ledger_sign(const struct ledger *ledger);

/* For a session's end: the first at once, and the second with its record. */
void ledger_stop(struct ledger *ledger);
void ledger_record_ends(const struct session *session, struct transaction *transaction);
