/* Building E2B's templates. A template is an image of the tenant's own, and a build is a version of
 * it. The id that a build gives is NAME@VERSION, so that its later calls find it. */
#pragma once

#include "core/http/server/route.h"

extern const struct field e2b_template_fields[], e2b_build_fields[];

route_handler e2b_request_build, e2b_get_upload_url, e2b_upload_files, e2b_start_build,
    e2b_get_build;

/* As a dialect's find_token: the SDKs send no key with an upload, so its URL is signed. */
const char *e2b_find_upload_token(const struct request *request, struct token **ret_token);
