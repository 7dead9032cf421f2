/* Archives of the working folder, to and from the channel. */
#pragma once

#include <archive.h>

#include "lib/failure.h"

/* Sends a tar, and the end of the data. */
int archive_pack_here(struct failure *failure);

/* Unpacks a zip, or a tar that may be compressed. No entry can land outside the folder. */
int archive_unpack_here(struct failure *failure);

/* For workspace snapshots too. */
void archive_open_channel(struct archive *tar);
