/* One host's state, as a tar in zstd. docs/operating/backup.md has the format. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "cli/verb.h"
#include "lib/digest.h"

#define BACKUP_FORMAT 1
/* The first entry and the last, and the folders of all between. */
#define BACKUP_HEAD "mayfly-backup.json"
#define BACKUP_CHECKSUM "SHA256"
#define BACKUP_STATE "state/"
#define BACKUP_STORE "store/"

/* Where a host has what a backup holds. */
struct host_places {
    char *state_dir;
    char *store_dir;  /* NULL for S3 */
    char *master_key; /* NULL unless the config names one */
    uid_t uid;        /* of the daemon */
    gid_t gid;
};

/* Also checks that this is root, on a host that stands alone. */
int host_places_find(const struct invocation *invocation, struct host_places *places,
                     struct failure *failure);
void host_places_free(struct host_places *places);
#define AUTO_PLACES __attribute__((cleanup(host_places_free)))

/* The checksum covers this of each entry, and then its data without the holes. */
void checksum_entry(struct hasher *checksum, struct archive_entry *entry);
int fail_backup(struct archive *archive, const char *what, struct failure *failure);
void archive_release(struct archive **archive);
#define AUTO_ARCHIVE __attribute__((cleanup(archive_release)))

int back_up_host(struct invocation *invocation, struct failure *failure);
int restore_host(struct invocation *invocation, struct failure *failure);
