/* The fields of a create, a PATCH or a policy that are about the network. Each check returns a
 * problem, or NULL. */
#pragma once

#include "core/http/server/fields.h"
#include "core/tenant/tenant.h"

#define HOSTS_BYTES_MAX (64 * KIB)

extern const struct field network_fields[], secret_fields[];

/* Makes the host rules under `name` plain, in place. `path` names them in a problem. */
json_t *make_allow_list_plain(json_t *object, const char *name, const char *path);
/* The same for all of one secret that has a value or a file, whose header it fills in. */
json_t *make_secret_plain(const char *name, json_t *secret);
json_t *check_secret_name(const char *name);

/* Each sets its own member of `settings`, from `wanted`, which may be NULL. */
json_t *plan_network(const struct tenant *tenant, const char *kind, json_t *wanted,
                     json_t *settings);
/* All that a session of the tenant may ask for, as an allow-list. */
json_t *network_widest(const struct tenant *tenant, const char *kind);
json_t *plan_scopes(const struct tenant *tenant, const json_t *wanted, json_t *settings);
/* Changes `shown`, as the session has them in its settings, and `own`, with the values. */
json_t *plan_secrets(const struct tenant *tenant, json_t *wanted, const json_t *env, json_t *shown,
                     json_t *own);
