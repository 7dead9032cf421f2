/* Ending a session, for whatever reason. */
#pragma once

#include <stdbool.h>

#include "core/session/session.h"

/* Each session's `ended` event. */
void session_tear_down(struct session *session, bool is_on_record);

WAITS void session_delete(struct session *session, const char *actor);
/* Until its sandbox can no longer run and its end is on record, or has failed to be. */
WAITS void session_await_end(struct session *session);
/* Forgets one that another host owns now. */
void session_let_go(struct session *session, const char *host);
