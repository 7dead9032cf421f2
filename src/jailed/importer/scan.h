/* Looking for credentials that were left in an image. A finding has a "kind" and a "place", and
 * never the credential. No more than FINDINGS_MAX are added. */
#pragma once

#include "lib/json.h"

/* `text` ends in a NUL, and `path` is as a guest would have it. */
void scan_text(const char *path, const char *text, json_t *findings);
void scan_environment(json_t *env, json_t *findings);
/* Its text files, each up to 16 MiB. Fails as nftw does. */
int scan_tree(const char *folder, json_t *findings);
