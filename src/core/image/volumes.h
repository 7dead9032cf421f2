/* Tenants' volumes. Each has a "name", the "id" of its version's artifact, that version's "bytes",
 * and when it was "created". It may also have:
 *
 *   "size"           to which a writer can fill it
 *   "written_under"  the isolation of its last writer
 *   "writer"         the "session" that has it, and the "host" which has that session's
 *                    "working_copy" of the version "base". A session in the store has no working
 *                    copy. One that "is_brief" is worth waiting for. */
#pragma once

#include "core/tenant/tenant.h"

#define TENANT_VOLUMES_MAX 1000
#define VOLUME_BYTES_DEFAULT (100 * GIB)
#define VOLUME_SIZE_MIN (64 * MIB)

extern const struct shared_table volumes_table;

int volumes_load(struct failure *failure);

/* By name; or NULL for none. A change replaces a volume, and never alters it. */
json_t *volumes_of(const struct tenant *tenant);
/* What is left of its policy's volume_bytes, if that one is replaced. */
int64_t volumes_room(const struct tenant *tenant, const char *replaced);
/* Before a session or a snapshot takes hold of versions. Those that are no longer current may take
 * as much as volume_bytes again. Fails with -EDQUOT. */
int volumes_check_old(const struct tenant *tenant, const json_t *attachments,
                      struct failure *failure);
/* Of volume_bytes, for a new writer. */
int64_t volume_writer_needs(const json_t *volume, int64_t size);
/* Its own, or else the one that it would get. `volume` is NULL for a new one. */
int64_t volume_size(const struct tenant *tenant, const json_t *volume);

/* In these two, a null stands for a member that is absent. */
struct volume_change {
    json_t *expected; /* members that it must have, or the change fails with -ESTALE */
    json_t *members;  /* to set; NULL deletes the volume */
    const char *kind, *actor, *session; /* for the audit, unless the kind is NULL */
    int64_t needs;                      /* of volumes_room, or the change fails with -EFBIG */
};

/* Takes the change's JSON. Sessions that have the old version keep it. */
WAITS int volume_change(struct tenant *tenant, const char *name, struct volume_change change,
                        struct failure *failure);
/* Deletes those whose tenant has gone. */
void volumes_collect(void);
