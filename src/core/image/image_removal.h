/* Deleting imported images. Each deletion is audited. */
#pragma once

#include "core/db/database.h"
#include "core/sandbox/image.h"

/* Sessions that use it go on. */
void image_delete(const struct image *image, const char *actor, query_callback *callback,
                  void *userdata);

/* Deletes those whose tenant has gone; and without a fleet, those that have long been neither
 * current nor used. */
void images_collect(void);
/* Sets when each was last current or in use here, by its artifact's name. */
void images_add_uses(json_t *uses);
/* For a fleet, by the latest `uses` of all other hosts. */
void images_collect_unused(const json_t *uses);
