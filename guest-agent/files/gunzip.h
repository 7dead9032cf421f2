/* Inflates an upload. libarchive's own gzip filter checks no checksum, and so would take a damaged
 * archive for a sound one. */
#pragma once

#include <sys/types.h>

#define GZIP_SIGNATURE "\x1f\x8b"

/* Gives the next piece, which lasts until the next call; zero at the end, or a negative errno. */
typedef ssize_t piece_source(const void **ret_data);

/* The same, inflated. Fails with -EBADMSG if the data is damaged, or ends too soon. */
ssize_t gunzip_next(piece_source *source, const void **ret_data);
