/* The working sets of the base snapshots that are in steady use: mayfly/working_set_format.h. */
#pragma once

#include <stdbool.h>

#include "lib/digest.h"

/* Notes that the base is about to be restored. Returns true if the caller is to learn its working
 * set now, and then to call working_sets_add. */
bool working_sets_note_use(const struct digest_text *base_id);
/* Takes the file, which is negative if it could not be made. */
void working_sets_add(const char *base_id, int fd);
/* Its descriptor, which is good until the task next waits; or -1. */
int working_sets_find(const char *base_id);
void working_sets_forget(const char *base_id);
