/* The store as a bucket, addressed by path: SCHEME://HOST/BUCKET, and perhaps /PREFIX. */
#pragma once

#include "services/storage/objects.h"

int s3_check_url(const char *url, struct failure *failure);
/* NULL on failure. */
const struct object_store *s3_start(struct failure *failure);

/* Visits one page of a ListObjectsV2 reply, whose keys begin with `prefix`. Gives the key after
 * which the next page starts, to free, or NULL after the last. False if it is no such reply. */
bool s3_read_listing(char *xml, const char *prefix, object_visitor *visit, void *userdata,
                     char **ret_last);
