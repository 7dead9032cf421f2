#include "lib/envelope.h"

#include <openssl/evp.h>
#include <stddef.h>
#include <zstd.h>

#include "lib/aes_gcm.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"

/* Level 1 misses matches of six bytes, and so leaves tables of numbers four times as large. */
#define LEVEL 2

/* All but the nonce only serves to say what is wrong: it is the tag that decides. */
struct header {
    char magic[8];
    uint32_t version, size; /* of the whole object */
    char key_id[KEY_ID_CHARS];
    uint8_t name_digest[8], nonce[GCM_NONCE_BYTES], check[4];
};

static const char magic[] = "MAYFLYSN";

static struct digest derive(const struct digest *secret, const char *purpose, const char *name) {
    struct hasher hasher;
    hasher_begin(&hasher, secret);
    hasher_add_string(&hasher, purpose);
    hasher_add_string(&hasher, name);
    return hasher_end(&hasher);
}

struct store_key store_key_of(const struct digest *secret) {
    struct store_key key = {*secret};
    format_hex(key.id, derive(secret, "id", "").bytes, KEY_ID_CHARS / 2);
    return key;
}

static struct digest check_of(const struct header *header) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add(&hasher, header, offsetof(struct header, check));
    return hasher_end(&hasher);
}

size_t envelope_size_for(size_t size) {
    return sizeof(struct header) + ZSTD_compressBound(size) + GCM_TAG_BYTES;
}

void envelope_seal(const struct store_key *key, const char *name, const void *data, size_t size,
                   struct buffer *sealed) {
    char *start = buffer_reserve(sealed, envelope_size_for(size)),
         *body = start + sizeof(struct header);
    size_t packed = ZSTD_compress(body, ZSTD_compressBound(size), data, size, LEVEL);
    struct header header = {.version = STORE_FORMAT_VERSION,
                            .size = sizeof header + packed + GCM_TAG_BYTES};
    memcpy(header.magic, magic, sizeof header.magic);
    memcpy(header.key_id, key->id, sizeof header.key_id);
    memcpy(header.name_digest, digest_of_string(name).bytes, sizeof header.name_digest);
    random_bytes(header.nonce, sizeof header.nonce);
    memcpy(header.check, check_of(&header).bytes, sizeof header.check);
    memcpy(start, &header, sizeof header);
    /* It fails only for want of memory. */
    if (ZSTD_isError(packed))
        abort();
    /* Each name has a key of its own. */
    const struct digest own = derive(&key->secret, "object", name);
    gcm_seal(&(struct gcm){own.bytes, header.nonce, &header, sizeof header, body + packed}, body,
             packed);
    sealed->size += header.size;
}

static int check_header(const struct store_key *key, const char *name, const struct buffer *sealed,
                        struct header *header, struct failure *failure) {
    if (sealed->size < sizeof *header + GCM_TAG_BYTES)
        return fail(failure, -EBADMSG, "%s is truncated", name);
    memcpy(header, sealed->data, sizeof *header);
    if (memcmp(header->check, check_of(header).bytes, sizeof header->check) != 0 ||
        memcmp(header->magic, magic, sizeof header->magic) != 0)
        return fail(failure, -EBADMSG, "%s is corrupt: its header has changed", name);
    if (header->version != STORE_FORMAT_VERSION)
        return fail(failure, -ENOEXEC, "%s has format %u, which is of a later release", name,
                    header->version);
    if (memcmp(header->key_id, key->id, sizeof header->key_id) != 0)
        return fail(failure, -ENOKEY, "%s is under another key: it is another tenant's", name);
    if (memcmp(header->name_digest, digest_of_string(name).bytes, sizeof header->name_digest) != 0)
        return fail(failure, -EBADMSG, "%s is swapped: it holds another object", name);
    if (sealed->size != header->size)
        return fail(failure, -EBADMSG, "%s is %s: it has %zu bytes, not %u", name,
                    sealed->size < header->size ? "truncated" : "corrupt", sealed->size,
                    header->size);
    return 0;
}

int envelope_open(const struct store_key *key, const char *name, const struct buffer *sealed,
                  size_t most, struct buffer *data, struct failure *failure) {
    struct header header = {0};
    if (check_header(key, name, sealed, &header, failure) < 0)
        return failure->error;
    size_t packed_size = sealed->size - sizeof header - GCM_TAG_BYTES;
    AUTO_FREE char *packed = allocate(packed_size + 1);
    char *body = sealed->data + sizeof header;
    const struct digest own = derive(&key->secret, "object", name);
    if (!gcm_open(
            &(struct gcm){own.bytes, header.nonce, &header, sizeof header, body + packed_size},
            body, packed, packed_size))
        return fail(failure, -EBADMSG, "%s is corrupt: it fails authentication", name);

    size_t size = ZSTD_getFrameContentSize(packed, packed_size);
    if (size > most ||
        ZSTD_decompress(buffer_reserve(data, size + 1), size, packed, packed_size) != size)
        return fail(failure, -EBADMSG, "%s is corrupt: it does not unpack", name);
    data->size += size;
    return 0;
}
