/* The snapshots in the database: for lists, and to keep their images and volumes. The store is the
 * source of truth, and each collection brings this into line with it. */
#pragma once

#include "core/db/database.h"
#include "core/db/shared.h"
#include "core/tenant/tenant.h"

#define SNAPSHOT_ID_PREFIX "snap_"
#define SNAPSHOT_ID_CAPACITY (sizeof SNAPSHOT_ID_PREFIX + 26)

struct snapshot_filter {
    json_t *tenants; /* an array of names. For each of these three, NULL means any */
    const char *session, *name;
    uint64_t after, limit;
};

/* For telling the other hosts. A row is a manifest's header. One with only a "tenant" stands for
 * the end of all that tenant's. */
extern const struct shared_table snapshots_table;

int index_load(struct failure *failure);

/* `header` is a manifest's. */
void index_add(const json_t *header, struct transaction *transaction);
void index_remove(const char *id, struct transaction *transaction);
void index_remove_tenant(const char *tenant, struct transaction *transaction);

/* A row has the "number", the "tenant", and the "summary" as text. */
void index_find(const char *id, query_callback *callback, void *userdata);
void index_list(const struct snapshot_filter *filter, query_callback *callback, void *userdata);
/* The tenant's with that id, or its newest of that name in any letter case. */
void index_find_named(const char *tenant, const char *name, query_callback *callback,
                      void *userdata);

/* Before a collection, and with what it found. What has changed in between is left alone. */
void index_note_sweep(void);
void index_reconcile(const char *tenant, json_t *snapshots);

/* Whether it has the form of one. */
bool snapshot_is_id(const char *text);
