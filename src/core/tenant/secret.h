/* Tenants' secrets. Each is an object with "value", "header" and "hosts", and perhaps "methods" and
 * "paths". One with a "file" takes its value from there, as often as that changes. One with a
 * "vault" has none here. */
#pragma once

#include "core/tenant/tenant.h"

/* Before the name of one that E2B's SDKs have stored. It has no hosts, and no variable can have its
 * name. It serves only to fill in the values of sessions' own secrets. */
#define FILLER_PREFIX "e2b."
#define TENANT_SECRETS_MAX 1000

extern const struct shared_table secrets_table;

/* `folder` points to the setting that says where such files are. `changed` hears of each tenant
 * whose secrets have. */
int secrets_load(char *const *folder, void (*changed)(const struct tenant *tenant),
                 struct failure *failure);

/* Without the blanks around it. NULL on failure, whose text never has the value. */
json_t *secret_value_of(const char *text, size_t size, struct failure *failure);
/* This blocks. */
json_t *secret_read_file(const char *folder, const char *name, struct failure *failure);
/* With each ${e2b.secrets.NAME} replaced. NULL on failure. */
json_t *secret_fill(const struct tenant *tenant, const char *value, struct failure *failure);
/* All but its value. */
json_t *secret_describe(const json_t *secret);

/* Both are audited. */
void secret_put(const struct tenant *tenant, const char *name, json_t *secret, const char *actor,
                query_callback *callback, void *userdata);
void secret_delete(const struct tenant *tenant, const char *name, const char *actor,
                   query_callback *callback, void *userdata);
