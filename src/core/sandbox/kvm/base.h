/* The base snapshots, one for each image and size. Each is authenticated when it is first wanted,
 * and built if it is missing, out of date or damaged. */
#pragma once

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"
#include "lib/task.h"

struct base;

struct base_lease {
    struct base *base;
    unsigned generation;
    bool waited_for_boot;
    struct base_files files; /* to close */
};

int bases_start(struct failure *failure);
/* Returns false if none can be had for now. */
WAITS bool base_acquire(const struct shape *shape, struct base_lease *ret_lease);
/* Says whether a guest came up from it. One that failed is thrown away and built again. */
void base_report(const struct base_lease *lease, const struct failure *failure);
/* Removes those of an image that is gone, once none is being opened or built. */
void bases_forget(const struct image *image);
