/* Calls to an OpenID Connect provider. */
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/curl/fetch.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/outbound_protocol.h"
#include "services/outbound/jobs.h"

#define TIMEOUT_S 10L
#define DOCUMENT_BYTES_MAX MIB
/* Escaped, they must fit in a packet. */
#define KEYS_BYTES_MAX (60 * KIB)

/* NULL on failure. */
static json_t *get_document(const json_t *job, const char *url, struct failure *failure) {
    AUTO_FETCH CURL *curl = fetch_open(url, json_get_string(job, "roots"));
    AUTO_BUFFER struct buffer text = {0};
    int status = fetch_run(curl, TIMEOUT_S, &text, DOCUMENT_BYTES_MAX, failure);
    json_t *document = status == 200 ? json_loadb(text.data ?: "", text.size, 0, NULL) : NULL;
    if (status >= 0 && !document)
        fail(failure, -EIO, "it answers %d, and no JSON document", status);
    if (!document)
        fail_within(failure, url);
    return document;
}

/* Certificates would make up most of them. */
static char *public_keys_of(const json_t *set) {
    const json_t *keys = json_object_get(set, "keys");
    AUTO_JSON json_t *kept = json_pack("{s:[]}", "keys");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        json_t *key = json_object();
        json_copy_members(key, json_array_get(keys, i), "kty kid use key_ops alg n e crv x y");
        json_array_append_new(json_object_get(kept, "keys"), key);
    }
    return json_to_string(kept);
}

/* OpenID Connect Discovery 1.0, section 4. */
int discover_provider(const struct job_order *order, struct failure *failure) {
    const char *issuer = json_get_string(order->job, "issuer");
    int size = (int)strlen(issuer) - (issuer[strlen(issuer) - 1] == '/');
    AUTO_FREE char *url = format_string("%.*s/.well-known/openid-configuration", size, issuer);
    AUTO_JSON json_t *document = get_document(order->job, url, failure);
    if (!document)
        return failure->error;
    const char *keys_url = json_get_string(document, "jwks_uri") ?: "";
    if (!equal(json_get_string(document, "issuer"), issuer))
        return fail(failure, -EIO, "it calls itself \"%.200s\", so that must be its issuer",
                    json_get_string(document, "issuer") ?: "");
    if (!url_is_confidential(keys_url))
        return fail(failure, -EIO, "it names no https URL for its keys");
    AUTO_JSON json_t *set = get_document(order->job, keys_url, failure);
    if (!set)
        return failure->error;
    AUTO_FREE char *keys = public_keys_of(set);
    if (strlen(keys) > KEYS_BYTES_MAX)
        return fail(failure, -EFBIG, "its keys have more than %lu bytes", KEYS_BYTES_MAX);
    static const char *const endpoints[] = {"authorization_endpoint", "token_endpoint"};
    for (size_t i = 0; i < ARRAY_SIZE(endpoints); i++)
        if (url_is_confidential(json_get_string(document, endpoints[i]) ?: ""))
            json_copy_members(order->answer, document, endpoints[i]);
    return json_object_set_new(order->answer, "keys", json_string(keys));
}

/* RFC 6749, section 4.1.3, with RFC 7636's proof. */
int redeem_code(const struct job_order *order, struct failure *failure) {
    static const char *const passed[] = {"code", "code_verifier", "redirect_uri"};
    const json_t *job = order->job;
    AUTO_FETCH CURL *curl = fetch_open(json_get_string(job, "url"), json_get_string(job, "roots"));
    AUTO_BUFFER struct buffer form = {0}, text = {0};
    form_add(&form, "grant_type", "authorization_code");
    for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
        form_add(&form, passed[i], json_get_string(job, passed[i]) ?: "");
    int status = fetch_token(curl, json_get_string(job, "client_id"),
                             json_get_string(job, "client_secret"), &form, &text, failure);
    if (status < 0)
        return status;
    AUTO_JSON json_t *answer = json_loadb(text.data ?: "", text.size, 0, NULL);
    const char *token = json_get_string(answer, "id_token");
    if (status != 200 || !token || strlen(token) > JWT_BYTES_MAX)
        return fail(failure, status < 500 ? -ENODATA : -EIO,
                    "the provider gives no ID token for the code: %d %.80s", status,
                    json_get_string(answer, "error") ?: "");
    return json_object_set_new(order->answer, "token", json_string(token));
}
