/* Within the library: how an image is put on record. */
#pragma once

#include "core/db/audit.h"
#include "core/db/shared.h"
#include "core/sandbox/image.h"

#define IMPORT_CUT_SHORT "the daemon stopped during the import"

/* In this host's catalog only. */
void image_mark_failed(struct image *image, const char *why);

/* Takes the manifest. */
json_t *image_row(uint64_t id, json_t *manifest);
struct shared_change image_ranking(const char *reference, bool is_published, const char *zone);
struct audit_entry image_entry(const char *kind, const char *actor, const char *reference,
                               const json_t *manifest);
/* Takes the manifest. It changes nothing if the image has been deleted meanwhile. */
void image_update(const struct image *image, json_t *manifest, const char *kind, const char *actor,
                  query_callback *callback, void *userdata);
