/* A session's volumes. gVisor has them mounted from its start.
 *
 * In a microVM, one that has been written is an ext4 on a mapped device. The writer's leads
 * straight to the host's file. Any other is a snapshot of it, whose changes go to the session's own
 * disk. */
#pragma once

#include "guest-agent/connection.h"

/* Each has a "path" and its "bytes", in the order in which the VMM was given them. */
int volumes_mount(const json_t *volumes, struct failure *failure);
/* For the copy of a writer, whose files the host has swapped for versions that it cannot write. */
int volumes_make_private(struct failure *failure);
/* While they are suspended, the host's files of those that it writes are whole and do not change.
 */
int volumes_suspend(bool is_suspended, struct failure *failure);

request_handler operation_sync_volumes;
