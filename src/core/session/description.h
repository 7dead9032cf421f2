/* A session as the API shows it, and as the store keeps it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "core/session/session.h"

json_t *session_describe(const struct session *session);
json_t *session_describe_usage(const struct session *session);
/* Which limit it passed, or what the store lacked; NULL after any other end. */
const char *session_end_cause(const struct session *session);

/* What a copy of the session needs, beyond its machine or its files. Takes `summary`, which may be
 * NULL. `committed`, unless it is NULL, takes the place of its settings. */
json_t *session_header(const struct session *session, json_t *committed, uint64_t expires,
                       json_t *summary);
