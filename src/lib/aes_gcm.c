#include "lib/aes_gcm.h"

#include <openssl/evp.h>
#include <stdlib.h>

static bool transform(const struct gcm *gcm, const uint8_t *from, uint8_t *to, int size,
                      bool seals) {
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int count;
    bool good =
        cipher &&
        EVP_CipherInit_ex2(cipher, EVP_aes_256_gcm(), gcm->key, gcm->nonce, seals, NULL) &&
        EVP_CipherUpdate(cipher, NULL, &count, gcm->associated, (int)gcm->associated_size) &&
        EVP_CipherUpdate(cipher, to, &count, from, size) &&
        (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, GCM_TAG_BYTES, gcm->tag)) &&
        EVP_CipherFinal_ex(cipher, to + size, &count) &&
        (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, GCM_TAG_BYTES, gcm->tag));
    EVP_CIPHER_CTX_free(cipher);
    return good;
}

/* It fails only for want of memory. */
void gcm_seal(const struct gcm *gcm, void *data, size_t size) {
    if (!transform(gcm, data, data, (int)size, true))
        abort();
}

bool gcm_open(const struct gcm *gcm, const void *from, void *to, size_t size) {
    return transform(gcm, from, to, (int)size, false);
}
