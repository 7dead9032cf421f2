/* The routes about snapshots, and about the key that they lie under. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field snapshot_fields[];
route_handler take_snapshot, list_snapshots;
/* GET or DELETE. */
route_handler serve_snapshot;

/* Audited. Returns a problem, or NULL. */
WAITS json_t *delete_snapshot(const char *actor, const char *tenant, const char *id);

/* Makes all that the tenant has stored unreadable, and ends its sessions that are in the store.
 * Returns a problem, or NULL. */
WAITS json_t *shred_tenant(const struct tenant *tenant);
