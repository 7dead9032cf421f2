/* Pausing a session, and putting a paused one away in the store. */
#pragma once

#include "core/session/session.h"

/* Takes its turn. Fails with -EUSERS if the tenant has too many that are paused. If `stores`, it
 * calls back only once the session is in the store; if that fails, it is paused all the same. */
void session_pause(struct session *session, const char *actor, bool stores,
                   control_callback *callback, void *userdata);

/* The same, for the host's own `cause`, a literal. It keeps the time at which it expires, until a
 * caller pauses it. */
void session_shelve(struct session *session, const char *cause, control_callback *callback,
                    void *userdata);
bool session_is_shelved(const struct session *session);

/* A sandbox's `on_outage`. */
void session_pause_for_outage(struct sandbox *sandbox);
/* Wall clock: when it ends if it stays paused. */
uint64_t session_end_of_pause(const struct session *session);

/* It has reached its timeout, or has been idle for too long. */
void session_time_out(struct session *session, enum end_reason reason);

/* Brings a session that outlived the last daemon into the state that is on record. */
void session_settle_adopted(struct session *session);

/* Before the daemon stops, since the host may be about to. */
void sessions_put_away_paused(void);

/* Takes the reference. What a copy of the session needs, beyond its machine or its files. */
json_t *session_header(const struct session *session, uint64_t expires, json_t *summary);
