/* Archives of the working folder, to and from the channel. */
#pragma once

#include "base/failure.h"

/* Sends a tar, and the end of the data. */
int archive_pack_here(struct failure *failure);

/* Unpacks a tar, a tar.gz or a zip. No entry can land outside the folder. */
int archive_unpack_here(struct failure *failure);
