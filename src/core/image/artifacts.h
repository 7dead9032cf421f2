/* Artifacts: the files of imported images and of volumes. One lasts while anything holds it: its
 * record, its import, a session or a snapshot. */
#pragma once

#include <stdbool.h>

#include "core/sandbox/image.h"

struct artifact_path {
    char text[48];
};

struct artifact_name {
    char text[24];
};

struct artifact_path artifact_path(uint64_t id);
struct artifact_name artifact_name(uint64_t id);
/* An importer has written it, so none of these follows a link. */
bool artifact_has_file(uint64_t id, const char *name);
int artifact_open_file(uint64_t id, const char *name, int flags);
int artifact_open_packed_root(uint64_t id, bool *ret_is_erofs);
/* The names of all that are held, as keys. */
json_t *artifacts_held(void);

/* A new id, with one hold. */
uint64_t artifact_new(void);
/* Zero is no artifact's id, and is ignored. */
void artifact_hold(uint64_t id);
void artifact_release(uint64_t id);
/* Whether anything holds it but its record. */
bool artifact_is_in_use(uint64_t id);
/* Releases a removed image's own hold, and closes the image when the last has gone. */
void artifact_release_image(struct image *image);

/* Of one that is held only as a name. */
void artifact_remove_files(uint64_t id);

/* For a session's image and volumes. */
void artifacts_hold_for(const json_t *settings);
void artifacts_release_for(const json_t *settings);
/* By name, the bytes of the versions of volumes that its sessions and snapshots have held. */
json_t *artifacts_mounted_by(const char *tenant);

/* Once at start-up, when all holds are known: removes the rest. */
void artifacts_sweep(void);
