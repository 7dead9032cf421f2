/* SHA-256, plain or keyed (HMAC), over OpenSSL. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#include "lib/macros.h"

#define DIGEST_BYTES 32

struct digest {
    uint8_t bytes[DIGEST_BYTES];
};

struct hasher {
    EVP_MD_CTX *plain;
    EVP_MAC_CTX *keyed;
};

/* `key` may be NULL. */
void hasher_begin(struct hasher *hasher, const struct digest *key);
void hasher_add(struct hasher *hasher, const void *data, size_t size);
/* With its terminator, so that neighbours cannot run together. */
void hasher_add_string(struct hasher *hasher, const char *string);
/* A file's size and contents. Holes cost no time, and hash as the zeros that they read as. */
int hasher_add_file(struct hasher *hasher, int fd);
struct digest hasher_end(struct hasher *hasher);

struct digest_text {
    char text[2 * DIGEST_BYTES + 1];
};

struct digest_text format_digest(struct digest digest);
struct digest digest_of_string(const char *string);
/* In constant time. */
bool digest_equal(const struct digest *a, const struct digest *b);
