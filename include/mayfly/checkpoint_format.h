/* A checkpoint: a gVisor sandbox at one moment, as four files. Only a jailed keeper and runsc parse
 * them, and only the release of runsc that wrote them can.
 *
 * A keeper sends them as pieces, each a header and its bytes. The last is of CHECKPOINT_END, and
 * its bytes, if it has any, say why the checkpoint has failed. */
#pragma once

#include <stdint.h>

#define CHECKPOINT_FORMAT_VERSION 1
#define CHECKPOINT_PIECE_MAX 1048576

enum checkpoint_file {
    CHECKPOINT_CHANGES, /* to the root: lib/change_archive.h */
    /* The rest are runsc's. */
    CHECKPOINT_KERNEL,
    CHECKPOINT_PAGE_LIST,
    CHECKPOINT_PAGES,
    CHECKPOINT_FILE_COUNT,
    CHECKPOINT_END = CHECKPOINT_FILE_COUNT,
};

/* runsc takes them only from a folder, by these names. */
#define CHECKPOINT_NAMES \
    { "changes.tar", "checkpoint.img", "pages_meta.img", "pages.img" }

struct checkpoint_piece {
    uint32_t file, size;
};
