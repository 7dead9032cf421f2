/* A chunk store: all that is stored under one owner's key. Chunks are shared within it, and never
 * beyond. Every call blocks.
 *
 * Whoever uses a chunk store leaves a mark in it first. The collector announces the chunks that it
 * will remove, and waits for the marks that it then finds to go; whoever comes later has read the
 * announcement, and gives such a chunk another name. So neither ever waits for the other.
 * Only on a full disk is an announcement empty, and then nobody may write until it has gone. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "lib/clock.h"
#include "lib/envelope.h"
#include "mayfly/storage_protocol.h"

#define CHUNK_BYTES_MAX MIB
/* Of a mark or an announcement whose daemon has vanished. Its maker gives up after half of it. */
#define MARK_LIFETIME DAY

/* The folders of a chunk store, beside those of its manifests. */
#define CHUNKS_FOLDER "chunks"
#define MARKS_FOLDER "marks"
#define DOOMED_FOLDER "doomed"

struct object_name {
    char text[256];
};

struct chunk_store {
    char owner[64];
    struct store_key key;
    struct object_name mark; /* empty if it has none */
    uint64_t entered;
    struct buffer doomed; /* a set of chunks */

    /* Optional: what the owner has stored, which grows with each chunk, and may not pass `quota`.
     */
    atomic_uint_least64_t *stored;
    uint64_t quota;
    atomic_uint_least64_t bytes, added_bytes; /* of the chunks that were put, and of the new ones */
};

enum chunk_store_use {
    CHUNK_STORE_LOOK, /* at no chunk */
    CHUNK_STORE_READ,
    CHUNK_STORE_WRITE,
};

/* Fails with -ENOENT if the owner has no key, unless it is for writing. Leave it even then. */
int chunk_store_open(struct chunk_store *chunk_store, const char *owner, enum chunk_store_use use,
                     struct failure *failure);
void chunk_store_close(struct chunk_store *chunk_store);

/* `name` may be NULL, for the folder itself. */
struct object_name chunk_store_path(const struct chunk_store *chunk_store, const char *folder,
                                    const char *name);

int chunk_store_put(const struct chunk_store *chunk_store, const char *folder, const char *name,
                    const struct buffer *data, struct failure *failure);
/* As envelope_open, but that another's object is damage too. */
int chunk_store_get(const struct chunk_store *chunk_store, const char *folder, const char *name,
                    size_t most, struct buffer *data, struct failure *failure);

/* Adds to what the owner has stored, or fails with -EDQUOT. */
int chunk_store_charge(const struct chunk_store *chunk_store, uint64_t bytes,
                       struct failure *failure);

/* Both may run on several threads. Putting fails with -EDQUOT; a missing chunk is damage. */
int chunk_put(struct chunk_store *chunk_store, const void *data, size_t size, struct digest *ret_id,
              struct failure *failure);
int chunk_get(const struct chunk_store *chunk_store, const struct digest *id, size_t size,
              struct buffer *data, struct failure *failure);

/* A set of chunks is a buffer of their ids. */
void chunk_set_sort(struct buffer *set);
bool chunk_set_has(const struct buffer *set, const struct digest *id);

/* Marks and announcements are named for who made them, and when. */
struct object_name mark_new(void);
/* False if it is too old, or an earlier run of this daemon left it. */
bool mark_is_alive(const char *name);

extern struct storage_counters *store_counters;
