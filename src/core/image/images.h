/* Imported images, and which version of any image is published. Each change is audited, and is made
 * in the catalog only once the database has it. */
#pragma once

#include "core/db/shared.h"
#include "core/sandbox/image.h"
#include "core/tenant/tenant.h"

struct library_settings {
    double keep_unused_days; /* zero: for ever */
};

extern const struct shared_table images_table, publications_table;

/* `changed` hears of each change to the catalog. */
int library_load(const struct library_settings *settings, void (*changed)(void),
                 struct failure *failure);

/* Adds the built-in images that are new in images_dir. One that is unfit is only logged. */
WAITS int library_rescan(struct failure *failure);

/* "importing", "ready" or "failed". */
const char *image_state(const struct image *image);
/* Whether it is ready on another host, and being staged on this one. */
bool image_is_on_its_way(const struct image *image);
void image_note_use(const struct image *image);

/* Whether only its findings keep it from being ready. */
bool image_is_held(const struct image *image);
void image_waive(const struct image *image, const char *actor, query_callback *callback,
                 void *userdata);
/* `zone` is NULL for all. */
void image_publish(const struct image *image, bool is_published, const char *zone,
                   const char *actor, query_callback *callback, void *userdata);
const struct library_settings *library_settings(void);
/* In a fleet: its files have arrived. */
void image_note_staged(uint64_t id);
