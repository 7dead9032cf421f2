/* Who asks, for which tenant, and whether they may. Each function that returns false or NULL has
 * sent the refusal. */
#pragma once

#include "core/http/server/request.h"

/* These two return what is wrong, or NULL, as a dialect's find_token does. `token` may be NULL. */
const char *find_bearer_token(const struct request *request, struct token **ret_token);
const char *accept_token(struct token *token, struct token **ret_token);

/* If the request has what may be a provider's token, and this host does not know it yet: holds the
 * request until that is verified, and then calls `then` or refuses. Returns whether it has. */
bool consult_provider(struct request *request, void (*then)(struct request *request));

bool authenticate(struct request *request);
/* Of what it was authenticated by. UINT64_MAX is never. */
uint64_t credential_expiry(const struct request *request);
bool has_console_token(const struct request *request);
/* Gives a visitor's request the token that it stands for. `session` may be NULL. */
bool admit_visitor(struct request *request, struct session *session);
/* Whether the token's role suits the route. A session's route is asked again once the session is
 * known to be the token's, so that another tenant's is a 404 whatever the route. */
bool authorize(struct request *request);
/* Counts the request against that tenant's rate, unless it is an admin's or is counted already.
 * NULL stands for any of the token's. */
bool act_for(struct request *request, struct tenant *tenant);
/* The tenant of that name, or with NULL the one that is meant; and acts for it. */
struct tenant *choose_tenant(struct request *request, const char *name);
/* For a list: the names that its "tenant" or its token narrows it to, or NULL for all. */
bool choose_listed_tenants(struct request *request, json_t **ret_names);
/* For a request that will add to the audit. An admin's is never refused. */
bool spend_audit(struct request *request);
void auth_end_request(struct request *request);

/* Cuts off every open request whose token no longer holds, but for `spared`. */
void auth_review(const struct request *spared);
