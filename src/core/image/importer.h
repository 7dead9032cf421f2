/* Having a jailed importer make an artifact. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

#define IMPORTS_AT_ONCE_MAX 8

struct import;

/* Comes once the importer has gone, and never from within the call that was given it. The answer
 * is hostile. */
typedef void import_callback(void *userdata, json_t *answer, const struct failure *failure);

/* `spare_disk` says how much more of the disk may be taken, which can be negative. */
void imports_configure(int64_t (*spare_disk)(void));
/* Fails with -EBUSY or -ENOSPC. */
int imports_check_room(struct failure *failure);
size_t imports_count(void);

/* Takes the order and `input`, which may be -1. The order's "bytes_max" is lowered to fit the disk.
 * With a volume's "writer", the importer sees that volume as gVisor has it. */
struct import *import_begin(uint64_t artifact, json_t *order, int input, import_callback *callback,
                            void *userdata);
/* Its callback follows, with this as the cause. */
void import_cancel(struct import *import, const char *why);
