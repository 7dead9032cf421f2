/* The workspace's files that have been made or changed since a moment. */
#pragma once

#include "lib/json.h"

struct artifacts;

/* Waits until the file system's clock has moved past all earlier changes: up to one tick. */
struct artifacts *artifacts_begin(void);
/* Goes a little further, so that a big workspace holds up nothing. Returns whether it is done. */
bool artifacts_search(struct artifacts *artifacts);
/* Adds them to the data of an exit event. */
void artifacts_describe(const struct artifacts *artifacts, json_t *exit);
void artifacts_free(struct artifacts *artifacts);
