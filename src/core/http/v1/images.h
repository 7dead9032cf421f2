/* The routes about images. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field image_fields[];

route_handler list_images, get_image, import_image, put_image_archive, waive_image, publish_image,
    delete_image;
