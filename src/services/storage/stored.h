/* A snapshot or a paused session that is being read from the store. */
#pragma once

#include "core/sandbox/capture.h"
#include "lib/workers.h"
#include "services/storage/manifest.h"

struct stored {
    unsigned references;
    char *tenant, *name;
    const char *folder;
    struct chunk_store chunk_store;
    struct manifest manifest;
    bool is_spent; /* it is removed once nothing reads it */

    /* Once it is fetched, one of these. */
    int archive;
    struct capture *capture;

    struct job job;
    bool is_lazy;
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

/* Reads its manifest; one that has expired is -ENOENT. Returns a reference, in any case. */
struct stored *stored_open(const char *tenant, const char *folder, const char *name,
                           control_callback *callback, void *userdata);
struct stored *stored_ref(struct stored *stored);
/* Not while a call is under way. May be NULL. */
void stored_unref(struct stored *stored);

/* Once. If it `starts` a sandbox, memory in S3 may be left to a pager, and `stored` must then last
 * until that start. */
void stored_fetch(struct stored *stored, bool starts, control_callback *callback, void *userdata);

bool stored_is_full(const struct stored *stored);
