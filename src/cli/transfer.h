/* Moving one stream of bytes to or from a session's files. */
#pragma once

#include "cli/client.h"
#include "cli/folders.h"

struct file_transfer {
    int fd; /* to read or to write; or for an upload: */
    struct packer *packer;
    const char *shown_as; /* on a line of progress; NULL for none */
    uint64_t expected;    /* zero if it is not known */
    uint64_t most;        /* for a download; zero for no limit */

    uint64_t moved, shown_at;
    struct failure failure;
};

/* Each takes the route's path. */
int transfer_up(struct client *client, const char *path, struct file_transfer *transfer,
                struct failure *failure);
int transfer_folder_up(struct client *client, const char *path, const char *folder,
                       struct entry_filter filter, struct file_transfer *transfer,
                       struct failure *failure);
int transfer_down(struct client *client, const char *path, const char *header,
                  struct file_transfer *transfer, struct failure *failure);
