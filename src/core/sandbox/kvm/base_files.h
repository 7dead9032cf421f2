/* A snapshot on disk: a folder with the state, memory and disk that a VMM saved, and a seal.
 *
 * The seal is an HMAC, under a key of this host's, over the three files and a digest of all that
 * the snapshot depends on. The core never parses the files: only a jailed VMM does. Sealing and
 * opening read them whole, so they belong on a worker. */
#pragma once

#include <time.h>

#include "lib/digest.h"
#include "lib/failure.h"

#define SEAL_FORMAT_VERSION 1

enum base_file {
    BASE_STATE,
    BASE_MEMORY,
    BASE_DISK,
    BASE_FILE_COUNT,
};

struct base_files {
    int fds[BASE_FILE_COUNT]; /* read-only */
    struct timespec modified[BASE_FILE_COUNT];
    struct digest_text base_id; /* its seal's signature, which no other has */
};

/* Reads the key, or makes it. */
int base_files_load_key(const char *path, struct failure *failure);

/* A path to free. */
char *base_file_path(const char *folder, enum base_file file);
/* Returns its descriptor. It is all a hole. */
int base_file_create(const char *folder, enum base_file file, uint64_t size);

/* Both give the snapshot, open. Opening fails with -ENOENT if there is none, -ESTALE if it was made
 * from other inputs, and -EBADMSG if it is damaged. */
int base_files_seal(const char *folder, const struct digest *inputs, struct base_files *ret_files);
int base_files_open(const char *folder, const struct digest *inputs, struct base_files *ret_files);

bool base_files_are_unchanged(const struct base_files *base_files);
struct base_files base_files_duplicate(const struct base_files *base_files);
void base_files_close(struct base_files *base_files);
