/* The routes about images. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field image_fields[];

route_handler list_images, get_image, import_image, put_image_archive, waive_image, publish_image,
    get_image_log, delete_image;

/* By a reference as the request's token sees it, or by a name for its current version; or NULL. */
const struct image *image_for_token(const struct token *token, const char *given);
/* With the request's body as that of an import. The callback has the request, whose notes have the
 * "reference". */
WAITS void image_begin_import(struct request *request, struct tenant *owner, bool is_own,
                              query_callback *callback);
