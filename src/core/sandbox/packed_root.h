/* The files of an image or a volume, as a file system that a guest can mount. */
#pragma once

#include <stdbool.h>

/* From its folder, in whichever form that has. As openat, with O_RDONLY and `flags`; but it does
 * not wait for a pipe that an importer has left there. */
int packed_root_open(int folder, int flags, bool *ret_is_erofs);
