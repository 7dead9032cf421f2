/* File operations on a volume itself, which is their root. They run as root. */
#pragma once

#include "guest-agent/files/transfers.h"

/* Enters the request's "root". For one that "creates" the path, makes the folders above it. */
int volume_enter(const char *path, const json_t *request, struct failure *failure);
/* Sets the "uid", "gid" and "mode" that are given, writes the volume out, and describes the entry.
 * One that "is_new" is the session's user's, unless they say otherwise. */
transfer transfer_attributes;
