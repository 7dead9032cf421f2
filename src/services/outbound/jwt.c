/* Verifying a JSON Web Token (RFC 7519), over José. */
#include <jose/jose.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "mayfly/outbound_protocol.h"
#include "services/outbound/grants.h"
#include "services/outbound/jobs.h"

/* For a provider whose clock is ahead. */
#define LEEWAY_S 60
#define LATEST_EXPIRY_S 1e11

/* None of them has a shared secret, for which a public key could be passed off. */
static const char *const algorithms[] = {"RS256", "RS384", "RS512", "PS256", "PS384",
                                         "PS512", "ES256", "ES384", "ES512"};

static json_t *split(const char *token) {
    AUTO_FREE char *copy = copy_string(token);
    char *signature = copy;
    const char *header = strsep(&signature, "."), *payload = strsep(&signature, ".");
    return signature ? json_pack("{s:s, s:s, s:s}", "protected", header, "payload", payload,
                                 "signature", signature)
                     : NULL;
}

static bool is_for(const json_t *provider, const json_t *claims) {
    const json_t *ours = json_object_get(provider, "audiences"),
                 *named = json_object_get(claims, "aud");
    for (size_t i = 0; i < json_array_size(ours); i++)
        for (size_t j = 0; j < (json_is_array(named) ? json_array_size(named) : 1); j++)
            if (json_equal(json_array_get(ours, i), json_array_get(named, j) ?: named))
                return true;
    return false;
}

static const json_t *find_provider(const json_t *providers, const json_t *claims,
                                   struct failure *failure) {
    fail(failure, -ENODATA, "the token's issuer is not one of this host's providers");
    for (size_t i = 0; i < json_array_size(providers); i++) {
        const json_t *provider = json_array_get(providers, i);
        if (!json_equal(json_object_get(provider, "issuer"), json_object_get(claims, "iss")))
            continue;
        if (is_for(provider, claims))
            return provider;
        fail(failure, -ENODATA, "the token is for another audience than this host's");
    }
    return NULL;
}

static int check_header(const json_t *header, struct failure *failure) {
    for (size_t i = 0; i < ARRAY_SIZE(algorithms) && !json_object_get(header, "crit"); i++)
        if (equal(json_get_string(header, "alg"), algorithms[i]))
            return 0;
    return fail(failure, -ENODATA, "the token must be signed with RSA or ECDSA");
}

static void ignore_error(void *unused, const char *file, int line, uint64_t error,
                         const char *format, va_list arguments) {
}

static bool is_signed(const json_t *parts, const json_t *header, const json_t *provider) {
    AUTO_JSON json_t *set = json_get_parsed(provider, "keys");
    const json_t *keys = json_object_get(set, "keys"), *id = json_object_get(header, "kid");
    jose_cfg_auto_t *settings = jose_cfg();
    jose_cfg_set_err_func(settings, ignore_error, NULL);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i), *own_id = json_object_get(key, "kid");
        if (json_get_string(key, "kty") && (!id || !own_id || json_equal(id, own_id)) &&
            jose_jws_ver(settings, parts, NULL, key, false))
            return true;
    }
    return false;
}

static int check_claims(const json_t *claims, struct failure *failure) {
    double now = (double)wall_now() / SECOND;
    const char *subject = json_get_string(claims, "sub") ?: "";
    if (!json_is_number(json_object_get(claims, "exp")) || !*subject ||
        strlen(subject) > IDENTITY_TEXT_MAX)
        return fail(failure, -ENODATA, "the token must have the claims exp and sub");
    if (json_get_number(claims, "exp", 0) <= now)
        return fail(failure, -ENODATA, "the token has expired");
    return json_get_number(claims, "nbf", 0) > now + LEEWAY_S
               ? fail(failure, -ENODATA, "the token is not valid yet")
               : 0;
}

static json_t *describe(const json_t *provider, const json_t *claims) {
    const char *subject = json_get_string(claims, "sub"),
               *name = json_string_value(
                   claim_named(claims, json_get_string(provider, "name_claim") ?: ""));
    return json_pack("{s:s, s:s, s:I}", "subject", subject, "name",
                     name && strlen(name) <= IDENTITY_TEXT_MAX ? name : subject, "expires_s",
                     (json_int_t)MIN(json_get_number(claims, "exp", 0), LATEST_EXPIRY_S));
}

/* Until the signature has passed, the claims serve only to choose the keys. */
int verify_token(const struct job_order *order, struct failure *failure) {
    AUTO_JSON json_t *parts = split(json_get_string(order->job, "token") ?: "");
    AUTO_JSON json_t *header = jose_b64_dec_load(json_object_get(parts, "protected")),
                     *claims = jose_b64_dec_load(json_object_get(parts, "payload"));
    if (!json_is_object(header) || !json_is_object(claims))
        return fail(failure, -ENODATA, "the token is not valid");
    const json_t *provider =
        find_provider(json_object_get(order->job, "providers"), claims, failure);
    if (!provider || check_header(header, failure) < 0)
        return failure->error;
    json_object_set(order->answer, "provider", json_object_get(provider, "name"));
    if (!is_signed(parts, header, provider)) {
        json_object_set_new(order->answer, "lacks_key", json_true());
        return fail(failure, -ENODATA, "no key of its issuer has signed the token");
    }
    if (check_claims(claims, failure) < 0)
        return failure->error;
    json_t *rights = grants_apply(json_object_get(provider, "grants"), claims);
    if (!rights)
        return fail(failure, -ENODATA,
                    "the token of %.256s is valid, but no [grant] in the config gives it a role",
                    json_get_string(claims, "sub"));
    json_object_update_new(order->answer, rights);
    return json_object_update_new(order->answer, describe(provider, claims));
}
