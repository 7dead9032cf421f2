/* What the claims of a verified token entitle its bearer to. */
#pragma once

#include "lib/json.h"

/* By its whole name, or else by a path such as realm_access/roles. NULL if there is none. */
json_t *claim_named(const json_t *claims, const char *name);

/* The "role" and "tenants" of all the grants that match, together; or NULL if they give nothing. */
json_t *grants_apply(const json_t *grants, const json_t *claims);
