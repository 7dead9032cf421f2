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

enum snapshot_file {
    SNAPSHOT_STATE,
    SNAPSHOT_MEMORY,
    SNAPSHOT_DISK,
    SNAPSHOT_FILE_COUNT,
};

struct snapshot {
    int fds[SNAPSHOT_FILE_COUNT]; /* read-only */
    struct timespec modified[SNAPSHOT_FILE_COUNT];
    struct digest_text origin; /* its seal's signature, which no other has */
};

/* Reads the key, or makes it. */
int snapshots_load_key(const char *path, struct failure *failure);

/* A path to free. */
char *snapshot_path(const char *folder, enum snapshot_file file);

/* Both give the snapshot, open. Opening fails with -ENOENT if there is none, -ESTALE if it was made
 * from other inputs, and -EBADMSG if it is damaged. */
int snapshot_seal(const char *folder, const struct digest *inputs, struct snapshot *ret_snapshot);
int snapshot_open(const char *folder, const struct digest *inputs, struct snapshot *ret_snapshot);

bool snapshot_is_unchanged(const struct snapshot *snapshot);
struct snapshot snapshot_duplicate(const struct snapshot *snapshot);
void snapshot_close(struct snapshot *snapshot);
