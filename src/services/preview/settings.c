#include "services/preview/settings.h"

#include "lib/allocate.h"

struct proxy_settings settings;

/* The first of the certificates is the server's own. */
static bool load_identity(SSL_CTX *context, const char *certificates, const char *key_text) {
    BIO *chain_text = BIO_new_mem_buf(certificates, -1), *secret = BIO_new_mem_buf(key_text, -1);
    STACK_OF(X509) *chain = sk_X509_new_null();
    X509 *own = PEM_read_bio_X509(chain_text, NULL, NULL, NULL);
    for (X509 *next; (next = PEM_read_bio_X509(chain_text, NULL, NULL, NULL));)
        sk_X509_push(chain, next);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(secret, NULL, NULL, (char *)"");
    bool is_good = own && key && SSL_CTX_use_cert_and_key(context, own, key, chain, true) == 1;
    EVP_PKEY_free(key);
    X509_free(own);
    sk_X509_pop_free(chain, X509_free);
    BIO_free(chain_text);
    BIO_free(secret);
    return is_good;
}

static SSL_CTX *make_context(const char *certificates, const char *key) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context || !load_identity(context, certificates, key)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

bool settings_adopt(const json_t *order) {
    const char *certificates = json_get_string(order, "certificates");
    SSL_CTX *tls =
        certificates ? make_context(certificates, json_get_string(order, "key") ?: "") : NULL;
    if (certificates && !tls)
        return false;
    SSL_CTX_free(settings.tls);
    free(settings.domain);
    settings = (struct proxy_settings){copy_string(json_get_string(order, "domain") ?: ""),
                                       json_get_bool(order, "is_https"), tls};
    return true;
}
