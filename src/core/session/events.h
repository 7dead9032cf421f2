/* What the host does to sessions unasked. */
#pragma once

#include <stdbool.h>

#include "core/session/session.h"

/* Before any session exists. */
void session_events_start(void);
/* Resumes one that the host itself has paused. */
WAITS void session_resume_unasked(struct session *session);
/* Before the daemon stops. Returns whether any request was open. */
bool sessions_interrupt_requests(void);
