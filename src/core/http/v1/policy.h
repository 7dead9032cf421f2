/* What a tenant's policy and the host's settings allow. Each check returns a problem, or NULL. */
#pragma once

#include "core/http/server/request.h"
#include "core/session/settings.h"

bool tenant_has_image(const struct tenant *tenant, const struct image *image);
/* `name` may be NULL, for the default or else the tenant's first. */
json_t *policy_find_image(const struct tenant *tenant, const char *name,
                          const struct image **ret_image);
json_t *policy_find_size(const struct tenant *tenant, const char *name,
                         const struct size **ret_size);

/* The named size, with the "cpus" and "memory_mib" of `wanted` if it has them. Those also go into
 * `effective`. */
json_t *policy_apply_size(const struct tenant *tenant, const struct size *named,
                          const json_t *wanted, json_t *effective, struct size *ret_size);

/* One number that a request may set, below a ceiling. Zero stands for no limit. */
struct bounded {
    const char *name, *path; /* in its object, and in a problem */
    double usual;
    double host_most; /* zero: the host has no say */
    const json_t *tenant_most;
};

/* Sets it in `effective`: as `wanted` has it, or else as near to the usual as is allowed. */
json_t *policy_apply(const struct tenant *tenant, const struct bounded *bounded,
                     const json_t *wanted, json_t *effective);
/* The same for the three times of a session that is `age` old. */
json_t *policy_apply_timeout(const struct tenant *tenant, uint64_t age, const json_t *wanted,
                             json_t *effective);
json_t *policy_apply_idle_timeout(const struct tenant *tenant, const json_t *wanted,
                                  json_t *effective);
json_t *policy_apply_paused_ttl(const struct tenant *tenant, const json_t *wanted,
                                json_t *effective);
/* The same for all of a session's "limits". */
json_t *policy_apply_limits(const struct tenant *tenant, const struct size *size,
                            const json_t *wanted, json_t *effective);
