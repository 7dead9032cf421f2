#include "jailed/gateway/authority.h"

#include <openssl/core_names.h>
#include <openssl/x509v3.h>

#include "lib/address.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"

#define DAY_S (24L * 3600)
/* Longer than a session, and no longer than clients accept of a server. */
#define VALID_DAYS 390
#define ROOTS_PIECE (64 * KIB)

static const unsigned char protocols[] = "\x08http/1.1";

static EVP_PKEY *authority_key, *server_key;
static X509 *authority;
static char *authority_text;
static int roots_file = -1;
static struct digest seed;
static bool has_seed;

static bool extend(X509 *certificate, X509 *issuer, const char *const (*extensions)[2]) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool good = true;
    for (; good && (*extensions)[0]; extensions++) {
        X509_EXTENSION *extension =
            X509V3_EXT_nconf(NULL, &context, (*extensions)[0], (*extensions)[1]);
        good = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return good;
}

/* The first one is the authority's own. Strict clients want each of the extensions that it is
 * given. */
static X509 *issue(const char *name, EVP_PKEY *key, const char *const (*extensions)[2]) {
    X509 *certificate = X509_new(), *issuer = authority ?: certificate;
    uint64_t serial;
    random_bytes(&serial, sizeof serial);
    if (certificate && key && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), VALID_DAYS * DAY_S) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                   (const unsigned char *)name,
                                   (int)MIN(strlen(name), ub_common_name), -1, 0) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
        X509_set_pubkey(certificate, key) && extend(certificate, issuer, extensions) &&
        X509_sign(certificate, authority_key, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

void authority_seed(const char *text) {
    has_seed = has_seed || (text && parse_hex(text, &seed, sizeof seed));
}

/* Without its top bit, the seed is below the curve's order. */
static EVP_PKEY *key_from_seed(void) {
    uint8_t secret[sizeof seed], point[1 + 2 * sizeof seed];
    memcpy(secret, &seed, sizeof secret);
    secret[sizeof secret - 1] &= INT8_MAX;
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)"P-256", 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, secret, sizeof secret),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point, sizeof point),
        OSSL_PARAM_END,
    };
    BIGNUM *number = BN_lebin2bn(secret, sizeof secret, NULL);
    EC_GROUP *curve = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *product = curve ? EC_POINT_new(curve) : NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    EVP_PKEY *key = NULL;
    if (has_seed && number && product && maker &&
        EC_POINT_mul(curve, product, number, NULL, NULL, NULL) &&
        EC_POINT_point2oct(curve, product, POINT_CONVERSION_UNCOMPRESSED, point, sizeof point,
                           NULL) &&
        EVP_PKEY_fromdata_init(maker) > 0)
        EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, parameters);
    EVP_PKEY_CTX_free(maker);
    EC_POINT_free(product);
    EC_GROUP_free(curve);
    BN_clear_free(number);
    return key;
}

bool authority_exists(void) {
    return authority != NULL;
}

const char *authority_certificate(void) {
    static const char *const extensions[][2] = {{"basicConstraints", "critical,CA:TRUE,pathlen:0"},
                                                {"keyUsage", "critical,keyCertSign"},
                                                {"subjectKeyIdentifier", "hash"},
                                                {NULL}};
    if (authority)
        return authority_text;
    char name[sizeof "mayfly session 0123456789"] = "mayfly session ", *text;
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    format_id(name + strlen(name), sizeof name - strlen(name),
              digest_of_string(format_digest(seed).text).bytes);
    authority_key = key_from_seed();
    server_key = EVP_EC_gen("P-256");
    authority = issue(name, authority_key, extensions);

    BIO *memory = BIO_new(BIO_s_mem());
    if (authority && memory && PEM_write_bio_X509(memory, authority)) {
        long size = BIO_get_mem_data(memory, &text);
        authority_text = format_string("%.*s", (int)size, text);
    }
    BIO_free(memory);
    return authority_text;
}

void authority_trust(int roots) {
    close_fd(&roots_file);
    roots_file = roots;
}

/* The file is shared with other gateways, so its position is not ours to move. */
static X509_STORE *load_roots(void) {
    AUTO_BUFFER struct buffer text = {0};
    for (ssize_t size; (size = pread(roots_file, buffer_reserve(&text, ROOTS_PIECE), ROOTS_PIECE,
                                     (off_t)text.size)) > 0;)
        text.size += size;
    close_fd(&roots_file);
    X509_STORE *store = X509_STORE_new();
    BIO *memory = BIO_new_mem_buf(text.data, (int)text.size);
    for (X509 *root; store && memory && (root = PEM_read_bio_X509(memory, NULL, NULL, NULL));
         X509_free(root))
        X509_STORE_add_cert(store, root);
    BIO_free(memory);
    return store;
}

static int choose_protocol(SSL *tls, const unsigned char **ret_chosen, unsigned char *ret_size,
                           const unsigned char *offered, unsigned size, void *unused) {
    return SSL_select_next_proto((unsigned char **)ret_chosen, ret_size, protocols,
                                 sizeof protocols - 1, offered, size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* HTTP's own framing tells a message that was cut short, and many peers close without a word. */
static SSL_CTX *shared_context(void) {
    static SSL_CTX *context;
    if (context || !authority_certificate() || !(context = SSL_CTX_new(TLS_method())))
        return context;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

static SSL *finish(SSL *tls, bool is_good, int socket) {
    if (is_good && SSL_set_fd(tls, socket))
        return tls;
    SSL_free(tls);
    return NULL;
}

SSL *tls_serve(int socket, const char *host) {
    struct address unused;
    AUTO_FREE char *names =
        format_string("%s:%s", address_parse(host, &unused) ? "IP" : "DNS", host);
    const char *const extensions[][2] = {{"subjectAltName", names},
                                         {"basicConstraints", "critical,CA:FALSE"},
                                         {"keyUsage", "critical,digitalSignature"},
                                         {"extendedKeyUsage", "serverAuth"},
                                         {"authorityKeyIdentifier", "keyid"},
                                         {NULL}};
    SSL *tls = shared_context() ? SSL_new(shared_context()) : NULL;
    if (!tls)
        return NULL;
    SSL_set_accept_state(tls);
    X509 *certificate = issue(host, server_key, extensions);
    bool is_good = certificate && SSL_use_cert_and_key(tls, certificate, server_key, NULL, true);
    X509_free(certificate);
    return finish(tls, is_good, socket);
}

SSL *tls_call(int socket, const char *host) {
    SSL_CTX *context = shared_context();
    if (context && roots_file >= 0)
        SSL_CTX_set_cert_store(context, load_roots());
    SSL *tls = context ? SSL_new(context) : NULL;
    if (!tls)
        return NULL;
    struct address unused;
    SSL_set_connect_state(tls);
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_set_hostflags(tls,
                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return finish(tls,
                  SSL_set1_host(tls, host) &&
                      (address_parse(host, &unused) || SSL_set_tlsext_host_name(tls, host)) &&
                      SSL_set_alpn_protos(tls, protocols, sizeof protocols - 1) == 0,
                  socket);
}
