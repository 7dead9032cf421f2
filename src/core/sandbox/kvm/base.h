/* The base snapshots, one for each image and size. Each is authenticated when it is first wanted,
 * and built if it is missing, out of date or damaged. */
#pragma once

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"

struct base_lease {
    struct base *base;
    unsigned generation;
    bool waited_for_boot;
};

/* `base_files` is NULL if none can be had for now, and lasts for the call. */
typedef void base_callback(void *userdata, const struct base_files *base_files,
                           const struct base_lease *lease);

int bases_start(struct failure *failure);

/* May call back at once. */
void base_acquire(const struct shape *shape, base_callback *callback, void *userdata);
/* Says whether a guest came up from it. One that failed is thrown away and built again. */
void base_report(const struct base_lease *lease, const struct failure *failure);

/* Removes those of an image that is gone, once none is being opened or built. */
void bases_forget(const struct image *image);
