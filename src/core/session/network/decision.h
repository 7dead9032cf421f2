/* Whether a session may reach a destination. It is asked afresh each time, so a change to any list
 * holds at once. */
#pragma once

#include "core/tenant/tenant.h"

struct session;

/* The reason for a refusal: a word for the audit, and a sentence for the guest. */
struct objection {
    const char *reason, *why;
    unsigned status; /* for HTTP */
    bool is_probe;   /* it counts towards scanning */
    bool is_lasting; /* connections that are already open must close */
};

/* NULL if there is none of that name. */
const struct objection *objection_named(const char *reason);

/* These give NULL for what is allowed. With ANY_PORT, it is about the name alone. */
const struct objection *decide(const struct session *session, const char *host, unsigned port);
/* What stops all of a session's egress for now. */
const struct objection *decide_for_now(const struct session *session);
/* What no list can allow. */
const struct objection *decide_for_all(const char *host, unsigned port);

/* The session's rules; NULL if it has no network. */
json_t *session_allow_list(const struct session *session);
/* Whether the rule lies within the tenant's, for a session under that isolation. */
bool tenant_allows_rule(const struct tenant *tenant, const char *kind, const char *rule);
/* Whether the session's list has the host other than by a lone *. */
bool session_names_host(const struct session *session, const char *host, unsigned port);
bool tenant_names_host(const struct tenant *tenant, const char *host, unsigned port);
