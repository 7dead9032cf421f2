/* AES-256-GCM, over OpenSSL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GCM_NONCE_BYTES 12
#define GCM_TAG_BYTES 16

struct gcm {
    const uint8_t *key, *nonce;
    const void *associated; /* authenticated, but not encrypted */
    size_t associated_size;
    void *tag;
};

/* In place. It writes the tag. */
void gcm_seal(const struct gcm *gcm, void *data, size_t size);
/* `to` may be `from`. Returns whether the tag is right. */
bool gcm_open(const struct gcm *gcm, const void *from, void *to, size_t size);
