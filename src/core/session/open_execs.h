/* A session's open execs: those whose start is in the audit, and whose exit is not yet.
 *
 * A request that follows an exec reports its exit. For the others, the core keeps one call to the
 * agent open. The agent enforces an exec's timeout; if it does not, the core ends the session. */
#pragma once

#include "core/session/session.h"

#define OPEN_EXECS_MAX 10000

struct exec_opening {
    const char *id, *actor;
    uint64_t timeout;      /* zero: none */
    const char *signature; /* of mining, in its command; or NULL */
    json_t *details;       /* for the audit; the reference is taken */
};

/* From [id, actor, started, deadline, signature] arrays. A review must follow. `now`
 * is on the wall clock: for a paused session, when it was paused. */
void open_execs_load(struct open_execs *open_execs, const json_t *rows, uint64_t now);
void open_execs_review(struct open_execs *open_execs);

/* The exec may start once this has succeeded, and the caller follows it. May call back at once. */
void open_execs_add(struct open_execs *open_execs, const struct exec_opening *opening,
                    query_callback *callback, void *userdata);
/* These two do nothing if the exec is not open. */
void open_execs_unfollow(struct open_execs *open_execs, const char *id);
void open_execs_close(struct open_execs *open_execs, const char *id, const json_t *exit);
/* While the guest stands still, so do the deadlines. */
void open_execs_stop_clock(struct open_execs *open_execs, uint64_t since_wall);
void open_execs_start_clock(struct open_execs *open_execs);

/* That of any open exec, or NULL. */
const char *open_execs_signature(const struct open_execs *open_execs);

/* For a session's end: the first at once, the second with its record, and the third after that. */
void open_execs_stop(struct open_execs *open_execs);
void open_execs_record_ends(const struct session *session, struct transaction *transaction);

void open_execs_free(struct open_execs *open_execs);
