/* The images that a tenant makes itself. It has a space of names, and a quota. */
#pragma once

#include "core/db/database.h"
#include "core/sandbox/image.h"
#include "core/tenant/tenant.h"

#define IMAGE_BYTES_DEFAULT (50 * GIB)
#define OWN_IMAGES_MAX 1000
/* The quota counts an image as it is compressed. Unpacked, it may be this much more. */
#define UNPACKED_IMAGE_FACTOR 5

/* A name or a reference within its space, to free. One that is there already stays as it is. */
char *own_image_name(const struct tenant *tenant, const char *given);
bool image_is_own(const struct tenant *tenant, const struct image *image);
int64_t own_images_bytes(const struct tenant *tenant);
/* What is left of its policy's image_bytes. */
int64_t own_images_room(const struct tenant *tenant);

/* A manifest's "tags" has the time at which each was given. Of several versions, the last wins. */
const struct image *image_tagged(const char *name, const char *tag);
/* Gives or takes an array of them. */
WAITS int image_set_tags(const struct image *image, const json_t *tags, bool is_given,
                         const char *actor, struct failure *failure);
