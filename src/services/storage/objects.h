/* The store: named objects, each of which appears whole or not at all, in a folder or in S3. Every
 * call blocks, and may come from any thread.
 *
 * A call fails with -ENOENT for an object that is not there, -ENOSPC, or -EHOSTUNREACH if the store
 * does not work. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "lib/failure.h"

enum put_mode {
    PUT_REPLACE,
    PUT_NEW,  /* fails with -EEXIST */
    PUT_BULK, /* its name survives a power cut only after a flush of its folder */
};

typedef void object_visitor(void *userdata, const char *name, uint64_t size);

struct object_store {
    /* Appends it. -EFBIG past `most` bytes. */
    int (*get)(const char *name, size_t most, struct buffer *data, struct failure *failure);
    int64_t (*measure)(const char *name, struct failure *failure);
    int (*put)(const char *name, const struct buffer *data, enum put_mode mode,
               struct failure *failure);
    /* Being gone already is no failure. */
    int (*remove)(const char *name, struct failure *failure);
    /* Visits the names within `folder`, which has no folders. */
    int (*list)(const char *folder, object_visitor *visit, void *userdata, struct failure *failure);
    int (*flush)(const char *folder, struct failure *failure);
    /* Removes it with every earlier version that the store has kept. NULL if it keeps none. */
    int (*purge)(const char *name, struct failure *failure);
    unsigned threads; /* that one transfer is worth */
    bool is_remote;
};

/* As the config has it. It is set once, at the start. */
extern struct store_location { const char *dir, *s3_url, *s3_region, *s3_ca_file; } store_location;

void objects_use(const struct object_store *store, const char *name);
const struct object_store *objects(void);
/* The names in a folder, as an array; NULL on failure. */
json_t *objects_list(const char *folder, struct failure *failure);

/* Tells this daemon from the others that share the store, and lasts across its restarts. */
const char *objects_user(void);
