/* Snapshots and paused sessions in the store: putting them in, reading them, and removing them.
 * An owner is a tenant's name, or one that no tenant can have.
 *
 * A call fails with -ENOENT for what is not there, -EBADMSG for what is damaged, -ENOKEY, -ENOEXEC
 * for a later format, -EDQUOT, -ENOSPC, or -EHOSTUNREACH if the store does not work. */
#pragma once

#include <jansson.h>

#include "lib/message.h"
#include "lib/task.h"
#include "mayfly/storage_protocol.h"

struct storage_observer {
    /* The owner may have garbage from that time on. NULL stands for a key that was deleted. */
    void (*note_garbage)(const char *owner, uint64_t time);
    void (*note_size)(const char *owner, uint64_t bytes);
};

void storage_observe(const struct storage_observer *observer);

struct save_order {
    const char *owner, *folder, *name;
    uint64_t quota;
    /* With "expires_us", and for a snapshot its "summary", which the save adds the sizes to. */
    json_t *header;
};

/* `files` begins with a stream for each part from `first_part` to `last_part`. With a `layer`, the
 * layer follows, and then the disk and memory of its base. Takes `layer`, which may be NULL. A save
 * that fails leaves nothing. */
WAITS int storage_save(const struct save_order *order, enum part first_part, enum part last_part,
                       json_t *layer, const struct message_fds *files, struct failure *failure);
WAITS int storage_save_archive(const struct save_order *order, int archive,
                               struct failure *failure);

/* Its chunks go soon after. */
WAITS int storage_remove(const char *owner, const char *folder, const char *name,
                         struct failure *failure);
/* The same in the background. After a failure, it stays until it expires. */
void storage_discard(const char *owner, const char *folder, const char *name);
WAITS int storage_delete_key(const char *owner, struct failure *failure);

/* One that is open for reading. Its chunks stay for as long as it is. */
struct stored {
    unsigned references;
    char *owner, *name;
    const char *folder;
    json_t *header;
    int connection; /* for one call at a time */
    bool is_spent;  /* it is removed once nothing reads it */
};

/* One that has expired is -ENOENT. `ret_stored` is set in any case. */
WAITS int stored_open(const char *owner, const char *folder, const char *name,
                      struct stored **ret_stored, struct failure *failure);
/* On a new connection, after the last one has failed. */
WAITS int stored_reopen(struct stored *stored, struct failure *failure);
struct stored *stored_ref(struct stored *stored);
/* Safe on NULL. Clears the pointer. */
void stored_release(struct stored **stored);
#define AUTO_STORED __attribute__((cleanup(stored_release)))

/* Whether it has a whole machine, and not only an archive. */
bool stored_is_full(const struct stored *stored);
/* Writes one stream to a file. A negative `fd` is the error from making that. */
WAITS int stored_fetch_stream(struct stored *stored, enum part part, int fd,
                              struct failure *failure);
