#include "guest-agent/trust.h"

#include <endian.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <string.h>

#include "guest-agent/edit.h"
#include "guest-agent/platform.h"
#include "guest-agent/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

/* Where update-ca-certificates finds them again. */
#define OWN_CERTIFICATES "/usr/local/share/ca-certificates/mayfly.crt"
#define JAVA_STORE AGENT_RUN_DIR "/cacerts.jks"
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

/* Of Debian, Fedora, SUSE and Alpine. An image that has none gets the first. */
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};
/* Programs that bring roots of their own go by these. */
static const char *const bundle_variables[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"};
static const char *const addition_variables[] = {"NODE_EXTRA_CA_CERTS", "DENO_CERT"};
/* An image or a session may name a bundle in these too. */
static const char *const other_variables[] = {"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"};

/* Returns 1 if there is such a bundle, and appends it to `text` as it is afterwards. */
static int extend(const char *path, const char *certificates, struct buffer *text,
                  struct failure *failure) {
    if (!path || read_file(path, EDITED_BYTES_MAX, text) < 0 || !strstr(text->data, "-----BEGIN"))
        return 0;
    if (strstr(text->data, certificates))
        return 1;
    buffer_printf(text, "\n%s", certificates);
    return edit_store(path, text->data, text->size, 0644, failure) ?: 1;
}

/* One on a read-only volume stays as it is. */
static void extend_named(const char *const *variables, size_t count, const char *certificates) {
    for (size_t i = 0; i < count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        extend(settings_variable(variables[i]), certificates, &text, &(struct failure){0});
    }
}

static void append_number(struct buffer *store, uint64_t number, size_t size) {
    number = htobe64(number);
    buffer_append(store, (const char *)(&number + 1) - size, size);
}

static void append_name(struct buffer *store, const char *name) {
    append_number(store, strlen(name), 2);
    buffer_append(store, name, strlen(name));
}

/* Returns how many there are. */
static unsigned append_java_entries(struct buffer *entries, char *pem) {
    enum {
        TRUSTED_CERTIFICATE = 2
    };
    unsigned count = 0;
    for (char *rest = pem; rest && (rest = strstr(rest, PEM_BEGIN));) {
        AUTO_BUFFER struct buffer certificate = {0};
        struct base64_decode_ctx decoder;
        rest += strlen(PEM_BEGIN);
        const char *text = strsep(&rest, "-");
        uint8_t *room = (uint8_t *)buffer_reserve(&certificate, strlen(text) + 1);
        base64_decode_init(&decoder);
        if (!base64_decode_update(&decoder, &certificate.size, room, strlen(text), text) ||
            certificate.size == 0)
            continue;
        AUTO_FREE char *alias = format_string("root-%u", ++count);
        append_number(entries, TRUSTED_CERTIFICATE, 4);
        append_name(entries, alias);
        append_number(entries, 0, 8); /* its date */
        append_name(entries, "X.509");
        append_number(entries, certificate.size, 4);
        buffer_append(entries, certificate.data, certificate.size);
    }
    return count;
}

/* Java reads no PEM. This is its JKS format, version 2, under the customary password. */
static int store_for_java(char *pem, struct failure *failure) {
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0t"
                               "Mighty Aphrodite";
    AUTO_BUFFER struct buffer entries = {0}, store = {0};
    append_number(&store, 0xfeedfeed00000002, 8);
    append_number(&store, append_java_entries(&entries, pem), 4);
    buffer_append(&store, entries.data, entries.size);
    struct sha1_ctx hash;
    uint8_t digest[SHA1_DIGEST_SIZE];
    sha1_init(&hash);
    sha1_update(&hash, sizeof salt - 1, (const uint8_t *)salt);
    sha1_update(&hash, store.size, (const uint8_t *)store.data);
    sha1_digest(&hash, sizeof digest, digest);
    buffer_append(&store, digest, sizeof digest);
    return edit_store(JAVA_STORE, store.data, store.size, 0644, failure);
}

int trust_add(const char *certificates, const char *roots, json_t *env, struct failure *failure) {
    AUTO_BUFFER struct buffer first = {0};
    const char *bundle = NULL;
    if (roots && edit_store(bundles[0], roots, strlen(roots), 0644, failure) < 0)
        return failure->error;
    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
        AUTO_BUFFER struct buffer text = {0};
        int result = extend(bundles[i], certificates, &text, failure);
        if (result < 0)
            return result;
        if (result > 0 && !bundle) {
            bundle = bundles[i];
            buffer_printf(&first, "%s", text.data);
        }
    }
    if (!bundle && !roots)
        return fail(failure, -ENODATA, "the image has no roots of trust");
    if (!bundle) {
        bundle = OWN_CERTIFICATES;
        buffer_printf(&first, "%s", certificates);
    }
    extend_named(bundle_variables, ARRAY_SIZE(bundle_variables), certificates);
    extend_named(addition_variables, ARRAY_SIZE(addition_variables), certificates);
    extend_named(other_variables, ARRAY_SIZE(other_variables), certificates);

    for (size_t i = 0; i < ARRAY_SIZE(bundle_variables); i++)
        json_object_update_missing_new(env, json_pack("{s:s}", bundle_variables[i], bundle));
    for (size_t i = 0; i < ARRAY_SIZE(addition_variables); i++)
        json_object_update_missing_new(env,
                                       json_pack("{s:s}", addition_variables[i], OWN_CERTIFICATES));
    json_object_update_missing_new(
        env, json_pack("{s:s}", JAVA_OPTIONS, "-Djavax.net.ssl.trustStore=" JAVA_STORE));
    return edit_store(OWN_CERTIFICATES, certificates, strlen(certificates), 0644, failure)
               ?: store_for_java(first.data, failure);
}
