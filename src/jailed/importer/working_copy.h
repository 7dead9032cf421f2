/* Copies of a volume that is written. Under KVM that is a disk image, which is copied and never
 * parsed. Under gVisor it is a tree. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* A new writer's disk image, from the file of the volume's version. */
int make_working_copy(const json_t *order, int input, json_t *answer, struct failure *failure);
/* A new version, from a writer's disk image; or without one, from IMPORTER_SOURCE_DIR. */
int make_version(const json_t *order, int input, json_t *answer, struct failure *failure);
/* Puts in place a disk image that has travelled. */
int unpack_disk_image(const char *archive, uint64_t most, struct failure *failure);
