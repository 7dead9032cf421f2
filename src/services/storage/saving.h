/* Putting a snapshot or a paused session into the store, and taking it out for good. */
#pragma once

#include "core/sandbox/capture.h"
#include "core/tenant/tenant.h"
#include "services/storage/chunk_store.h"

struct save_order {
    struct tenant *tenant;
    const char *folder, *name;
    json_t *header; /* with "expires_us", and for a snapshot its "summary" */
    /* A whole capture; or with NULL, an archive. */
    struct capture *capture;
    struct layer_shape shape;
    int archive;
};

/* The header has the snapshot's sizes by then. It is NULL with a failure. */
typedef void save_callback(void *userdata, json_t *header, const struct failure *failure);

/* Takes the header. All else must last until the callback. */
void store_save(const struct save_order *order, save_callback *callback, void *userdata);

/* Its chunks go soon after. Without a callback, a failure is logged, and it stays until it expires.
 */
void store_remove(const char *tenant, const char *folder, const char *name,
                  control_callback *callback, void *userdata);
/* Deletes the tenant's key. */
void store_shred(const char *tenant, control_callback *callback, void *userdata);
