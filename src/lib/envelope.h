/* The form of every stored object that holds data: compressed, encrypted, and bound to its name.
 * docs/internals/snapshot-format.md has the layout. */
#pragma once

#include "lib/buffer.h"
#include "lib/digest.h"
#include "lib/failure.h"

#define STORE_FORMAT_VERSION 1
#define KEY_ID_CHARS 16

struct store_key {
    struct digest secret;
    char id[KEY_ID_CHARS + 1];
};

struct store_key store_key_of(const struct digest *secret);

void envelope_seal(const struct store_key *key, const char *name, const void *data, size_t size,
                   struct buffer *sealed);
/* The most that it takes. */
size_t envelope_size_for(size_t size);

/* Appends the data, of at most `most` bytes. Fails with -EBADMSG and the kind of damage, -ENOKEY if
 * it is under another key, or -ENOEXEC if it is of a later version. */
int envelope_open(const struct store_key *key, const char *name, const struct buffer *sealed,
                  size_t most, struct buffer *data, struct failure *failure);
