/* How an overlay differs from the image below it, as a list of paths from its root.
 *
 * A record is one of the marks, a path and a NUL. A folder comes before what is in it. The list
 * depends on no feature of the overlay, such as how it notes a deletion or a renamed folder. */
#pragma once

#include <stddef.h>

#include "lib/failure.h"

#define CHANGE_PRESENT '+'
#define CHANGE_GONE '-'
#define CHANGES_END '.'
/* In place of the end, with the cause for a path. */
#define CHANGES_FAILED '!'

/* Three folders. */
struct overlay {
    int lower, upper, merged;
    const char *place; /* under which its paths are listed; NULL for the root */
};

int changes_list(const struct overlay *overlays, size_t count, int output, struct failure *failure);
