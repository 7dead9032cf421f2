/* Learns a base snapshot's working set. A clone that no tenant has touched goes through a create
 * and a first command, and a capture shows which pages it has written. */
#pragma once

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"
#include "lib/task.h"

/* Before each restore of the base. That is only slower without a working set, so this never fails.
 */
WAITS void working_set_learn_if_due(const struct shape *shape, const struct base_files *base);
