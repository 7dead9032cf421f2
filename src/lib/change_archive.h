/* A root's changes as a pax tar, with paths from the working folder. A character device 0:0 is a
 * deletion. Whoever calls these exits after one archive, so not all is freed. */
#pragma once

#include <archive.h>
#include <stdbool.h>
#include <stdio.h>

#include "lib/failure.h"

/* Ready to be opened. */
struct archive *change_archive_new(void);

/* Packs what a list of lib/changes.h names, and closes the tar. `is_left_out` may be NULL. */
int change_archive_pack(struct archive *tar, FILE *list, bool (*is_left_out)(const char *path),
                        struct failure *failure);

/* `reader` is open. `on_file`, which may be NULL, is told of each entry but the folders. */
int change_archive_unpack(struct archive *reader, void (*on_file)(const char *path),
                          struct failure *failure);

/* These serve any archive. */
int archive_unpack_entry(struct archive *reader, struct archive *disk, struct archive_entry *entry,
                         struct failure *failure);
int fail_archive(struct failure *failure, struct archive *archive, const char *what);
