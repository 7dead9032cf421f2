#include "core/http/server/tls.h"

#include <string.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

#define CHAIN_MAX 16
#define PEM_BYTES_MAX MIB

struct tls_identity {
    gnutls_pcert_st chain[CHAIN_MAX];
    unsigned chain_size;
    gnutls_privkey_t key;
    /* Never freed, since a handshake may still be using it. */
    struct tls_identity *earlier;
};

static struct tls_identity *current;

void tls_free(struct tls_identity *identity) {
    if (!identity)
        return;
    for (unsigned i = 0; i < identity->chain_size; i++)
        gnutls_pcert_deinit(&identity->chain[i]);
    gnutls_privkey_deinit(identity->key);
    free(identity);
}

static int import(struct tls_identity *identity, const gnutls_datum_t *chain,
                  const gnutls_datum_t *key) {
    /* Of GnuTLS's calls, this is the one that checks the key against the certificate. */
    gnutls_certificate_credentials_t trial;
    int result = gnutls_certificate_allocate_credentials(&trial);
    if (result < 0)
        return result;
    result = gnutls_certificate_set_x509_key_mem(trial, chain, key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);

    unsigned size = CHAIN_MAX;
    if (result >= 0)
        result = gnutls_pcert_list_import_x509_raw(identity->chain, &size, chain,
                                                   GNUTLS_X509_FMT_PEM, 0);
    if (result < 0)
        return result;
    identity->chain_size = size;
    return gnutls_privkey_init(&identity->key)
               ?: gnutls_privkey_import_x509_raw(identity->key, key, GNUTLS_X509_FMT_PEM, NULL, 0);
}

struct tls_identity *tls_read(const char *section, const char *certificate, const char *key,
                              struct failure *failure) {
    AUTO_BUFFER struct buffer chain_text = {0}, key_text = {0};
    int result = read_file(certificate, PEM_BYTES_MAX, &chain_text);
    if (result < 0 || (result = read_file(key, PEM_BYTES_MAX, &key_text)) < 0) {
        fail_because(failure, result, "[%s]: cannot read %s", section,
                     key_text.data ? key : certificate);
        return NULL;
    }
    struct tls_identity *identity = NEW(struct tls_identity);
    result = import(identity, &(gnutls_datum_t){(uint8_t *)chain_text.data, chain_text.size},
                    &(gnutls_datum_t){(uint8_t *)key_text.data, key_text.size});
    explicit_bzero(key_text.data, key_text.size);
    if (result >= 0)
        return identity;
    tls_free(identity);
    fail(failure, -EINVAL, "[%s]: %.150s and %.150s are no certificate and its key, in PEM: %s",
         section, certificate, key, gnutls_strerror(result));
    return NULL;
}

void tls_adopt(struct tls_identity *identity) {
    identity->earlier = current;
    current = identity;
}

bool tls_is_on(void) {
    return current != NULL;
}

int tls_give_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
                         int authority_count, const gnutls_pk_algorithm_t *algorithms,
                         int algorithm_count, gnutls_pcert_st **ret_chain, unsigned *ret_size,
                         gnutls_privkey_t *ret_key) {
    *ret_chain = current->chain;
    *ret_size = current->chain_size;
    *ret_key = current->key;
    return 0;
}
