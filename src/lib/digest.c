#include "lib/digest.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

#define BLOCK 4096
#define READ_BYTES (256 * KIB)

/* These calls fail only for want of memory, or of SHA-256 itself. */
static void check(bool succeeded) {
    if (!succeeded) {
        log_error("OpenSSL cannot compute SHA-256");
        abort();
    }
}

void hasher_begin(struct hasher *hasher, const struct digest *key) {
    *hasher = (struct hasher){0};
    if (!key) {
        hasher->plain = EVP_MD_CTX_new();
        check(hasher->plain && EVP_DigestInit_ex(hasher->plain, EVP_sha256(), NULL));
        return;
    }
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    hasher->keyed = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_end(),
    };
    check(hasher->keyed && EVP_MAC_init(hasher->keyed, key->bytes, DIGEST_BYTES, parameters));
}

void hasher_add(struct hasher *hasher, const void *data, size_t size) {
    check(hasher->plain ? EVP_DigestUpdate(hasher->plain, data, size)
                        : EVP_MAC_update(hasher->keyed, data, size));
}

void hasher_add_string(struct hasher *hasher, const char *string) {
    hasher_add(hasher, string, strlen(string) + 1);
}

static void add_blocks(struct hasher *hasher, const char *data, size_t size, uint64_t offset) {
    static const char zeros[BLOCK];
    for (size_t done = 0; done < size; done += BLOCK) {
        uint64_t position = offset + done;
        size_t length = MIN(size - done, BLOCK);
        if (memcmp(data + done, zeros, length) == 0)
            continue;
        hasher_add(hasher, &position, sizeof position);
        hasher_add(hasher, data + done, length);
    }
}

int hasher_add_file(struct hasher *hasher, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    hasher_add(hasher, &status.st_size, sizeof status.st_size);

    AUTO_FREE char *data = allocate(READ_BYTES);
    for (off_t offset = 0; offset < status.st_size;) {
        offset = lseek(fd, offset, SEEK_DATA);
        if (offset < 0 && errno == ENXIO)
            break;
        if (offset < 0)
            return -errno;
        offset -= offset % BLOCK;
        size_t size = MIN((uint64_t)(status.st_size - offset), READ_BYTES);
        int result = read_all_at(fd, data, size, offset);
        if (result < 0)
            return result;
        add_blocks(hasher, data, size, offset);
        offset += (off_t)size;
    }

    /* No block lies here, so this marks the end. */
    const uint64_t end = UINT64_MAX;
    hasher_add(hasher, &end, sizeof end);
    return 0;
}

struct digest hasher_end(struct hasher *hasher) {
    struct digest digest;
    check(hasher->plain ? EVP_DigestFinal_ex(hasher->plain, digest.bytes, NULL)
                        : EVP_MAC_final(hasher->keyed, digest.bytes, NULL, DIGEST_BYTES));
    EVP_MD_CTX_free(hasher->plain);
    EVP_MAC_CTX_free(hasher->keyed);
    return digest;
}

struct digest digest_of_string(const char *string) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add(&hasher, string, strlen(string));
    return hasher_end(&hasher);
}

bool digest_equal(const struct digest *a, const struct digest *b) {
    return CRYPTO_memcmp(a, b, sizeof *a) == 0;
}

struct digest_text format_digest(struct digest digest) {
    struct digest_text hex;
    format_hex(hex.text, &digest, sizeof digest);
    return hex;
}
