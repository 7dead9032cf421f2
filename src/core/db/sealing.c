#include "core/db/sealing.h"

#include <openssl/evp.h>
#include <string.h>

#include "lib/aes_gcm.h"
#include "lib/base64.h"
#include "lib/io.h"
#include "lib/random.h"

#define SEALED_FORMAT_VERSION 1

/* In base64, this is followed by the encrypted JSON. */
struct envelope {
    uint8_t version, nonce[GCM_NONCE_BYTES], tag[GCM_TAG_BYTES];
};

static uint8_t key[32];
static struct digest shared_secret;
static const void *signing_secret = key;

int sealing_open(const char *path, struct failure *failure) {
    AUTO_BUFFER struct buffer stored = {0};
    int result = read_file(path, sizeof key, &stored);
    if (result == -ENOENT) {
        random_bytes(key, sizeof key);
        result = replace_file(path, key, sizeof key, 0600);
    } else if (result == 0 && stored.size == sizeof key) {
        memcpy(key, stored.data, sizeof key);
    } else {
        return fail(failure, -EBADMSG,
                    "%s is damaged. Restore it; or remove it, and put each secret again", path);
    }
    return result < 0 ? fail_because(failure, result, "cannot write %s", path) : 0;
}

static struct gcm gcm_for(struct envelope *envelope, const char *owner) {
    return (struct gcm){key, envelope->nonce, owner, strlen(owner), envelope->tag};
}

json_t *seal_secret(const json_t *secret, const char *owner) {
    AUTO_BUFFER struct buffer bytes = {0}, text = {0};
    buffer_append(&bytes, &(struct envelope){SEALED_FORMAT_VERSION}, sizeof(struct envelope));
    json_append(&bytes, secret);
    struct envelope *envelope = (struct envelope *)bytes.data;
    random_bytes(envelope->nonce, sizeof envelope->nonce);
    const struct gcm gcm = gcm_for(envelope, owner);
    gcm_seal(&gcm, envelope + 1, bytes.size - sizeof *envelope);
    append_base64(&text, bytes.data, bytes.size);
    return json_string(text.data);
}

json_t *unseal_secret(const char *sealed, const char *owner) {
    AUTO_BUFFER struct buffer bytes = {0};
    if (!sealed || !append_unbase64(&bytes, sealed) || bytes.size <= sizeof(struct envelope))
        return NULL;
    struct envelope *envelope = (struct envelope *)bytes.data;
    size_t size = bytes.size - sizeof *envelope;
    const struct gcm gcm = gcm_for(envelope, owner);
    return envelope->version == SEALED_FORMAT_VERSION &&
                   gcm_open(&gcm, envelope + 1, envelope + 1, size)
               ? json_loadb((const char *)(envelope + 1), size, 0, NULL)
               : NULL;
}

void sealing_sign_with(struct digest secret) {
    shared_secret = secret;
    signing_secret = &shared_secret;
}

/* With a key of its own, derived from the one that seals. */
struct digest sign_claim(const char *text) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add_string(&hasher, "signing");
    hasher_add(&hasher, signing_secret, sizeof key);
    struct digest signing_key = hasher_end(&hasher);
    hasher_begin(&hasher, &signing_key);
    hasher_add_string(&hasher, text);
    return hasher_end(&hasher);
}
