/* A local folder as a tar, and back. */
#pragma once

#include <archive.h>
#include <stdbool.h>

#include "lib/buffer.h"
#include "lib/failure.h"

/* Whether to leave out an entry, with all below it. `path` is within the folder. */
struct entry_filter {
    bool (*leaves_out)(void *userdata, const char *path, mode_t type);
    void *userdata;
};

/* Makes the tar as it is read, in constant memory. */
struct packer {
    struct archive *disk, *tar;
    size_t prefix; /* how much of each path is the folder's own */
    struct buffer ready;
    bool is_in_file, has_ended;
    const char *folder;
    struct entry_filter filter;
};

/* Close it in any case. The filter may be empty. */
int packer_open(struct packer *packer, const char *folder, struct entry_filter filter,
                struct failure *failure);
/* The count, or zero at the end. */
ssize_t packer_read(struct packer *packer, char *room, size_t capacity, struct failure *failure);
int packer_rewind(struct packer *packer, struct failure *failure);
void packer_close(struct packer *packer);

/* The tar is hostile: nothing lands outside the folder, and only plain files, folders and links are
 * made, with no owner and no set-uid bit. */
int folder_unpack(int tar, const char *folder, struct entry_filter filter, struct failure *failure);
