/* The templates that a tenant has built. Each is one of its own images, and a build is a version.
 */
#pragma once

#include "core/http/server/route.h"

route_handler e2b_list_templates, e2b_get_template, e2b_list_builds, e2b_delete_template;

/* The name of that template's image, to free; or NULL, having refused. */
char *e2b_template_name(struct request *request, const char *template);

/* "waiting", "building", "ready" or "error". */
const char *e2b_build_status(const struct image *image);
