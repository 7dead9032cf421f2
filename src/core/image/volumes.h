/* Tenants' read-only volumes. Each has a "name", an "id", its "bytes", and when it was "created".
 */
#pragma once

#include "core/tenant/tenant.h"

#define TENANT_VOLUMES_MAX 1000
#define VOLUME_BYTES_DEFAULT (100 * GIB)

extern const struct shared_table volumes_table;

int volumes_load(struct failure *failure);

/* By name; or NULL for none. */
json_t *volumes_of(const struct tenant *tenant);
/* What is left of its policy's volume_bytes, if that one is replaced. */
int64_t volumes_room(const struct tenant *tenant, const char *replaced);

/* Both are audited. Sessions that have the old one keep it. */
void volume_put(const struct tenant *tenant, const char *name, uint64_t id, int64_t bytes,
                const char *actor, query_callback *callback, void *userdata);
void volume_delete(const struct tenant *tenant, const char *name, const char *actor,
                   query_callback *callback, void *userdata);
/* Deletes those whose tenant has gone. */
void volumes_collect(void);
