/* Writing a backup's archive. */
#pragma once

#include "cli/backup/backup.h"

struct packing {
    struct archive *archive;
    struct hasher checksum;
    uint64_t entries;
};

/* Free `archive` in any case. */
int packing_begin(struct packing *packing, int fd, struct failure *failure);
int pack_text(struct packing *packing, const char *name, const char *text, struct failure *failure);
/* A file that no longer changes, and may have been removed. */
int pack_file(struct packing *packing, const char *name, int fd, struct failure *failure);
/* All at and below `path`, with owners, attributes, holes and links. It follows no link. */
int pack_tree(struct packing *packing, const char *name, const char *path, struct failure *failure);
int packing_end(struct packing *packing, struct failure *failure);
