/* Following an image's recipe, in a session: docs/using/images.md. */
#pragma once

#include "cli/client.h"

/* `path` is the recipe's own, from which those in it start. Writes the finished file system to
 * `root` as a tar, and gives the body that imports it. */
int recipe_follow(struct client *client, json_t *recipe, const char *path, FILE *root,
                  json_t **ret_body, struct failure *failure);
