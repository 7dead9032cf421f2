/* The snapshots in the database: for lists, and to keep their images and volumes. The store is the
 * source of truth, and each collection brings this into line with it. */
#pragma once

#include "store/database.h"
#include "tenant/tenant.h"

#define SNAPSHOT_ID_PREFIX "snap_"
#define SNAPSHOT_ID_CAPACITY (sizeof SNAPSHOT_ID_PREFIX + 26)

int index_load(struct failure *failure);

/* `header` is a manifest's. */
void index_add(const json_t *header, struct transaction *transaction);
void index_remove(const char *id, struct transaction *transaction);
void index_remove_tenant(const char *tenant, struct transaction *transaction);

/* A row has the "number", the "tenant", and the "summary" as text. `tenants` is NULL for any. */
void index_find(const char *id, query_callback *callback, void *userdata);
void index_list(json_t *tenants, uint64_t after, uint64_t limit, query_callback *callback,
                void *userdata);

/* Before a collection, and with what it found. What has changed in between is left alone. */
void index_note_sweep(void);
void index_reconcile(const char *tenant, json_t *snapshots);
