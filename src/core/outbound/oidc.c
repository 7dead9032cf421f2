#include "core/outbound/oidc.h"

#include "core/db/audit_coalescing.h"
#include "core/outbound/oidc_settings.h"
#include "core/outbound/outbound.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "mayfly/outbound_protocol.h"

/* Anyone can start one of these. */
#define JOBS_AT_ONCE 8
#define JOBS_WAITING_MAX 512

/* Keys are fetched again at the first age, and serve until the second while the provider is down.
 */
#define KEYS_FRESH_FOR (10 * MINUTE)
#define KEYS_USABLE_FOR DAY
#define DISCOVERY_REST (2 * SECOND)

/* What a provider has said of itself. */
struct discovery {
    json_t *document;
    uint64_t fetched_at, tried_at;
    struct failure failure; /* of the last try */
    struct semaphore fetching;
};

struct job_queue {
    struct semaphore running;
    size_t count;
};

static json_t *providers;
static struct discovery discoveries[PROVIDERS_MAX];
static struct digest_text fingerprint;
/* Apart, since the second waits for providers. */
static struct job_queue verifications, redemptions;

static json_t *rules_at(size_t index) {
    return json_object_get(json_array_get(providers, index), "rules");
}

static json_t *client_at(size_t index) {
    return json_object_get(json_array_get(providers, index), "client");
}

/* PROVIDERS_MAX if there is none. */
static size_t index_of(const char *name) {
    size_t index = 0;
    while (index < PROVIDERS_MAX && !equal(json_get_string(rules_at(index), "name"), name))
        index++;
    return index;
}

void oidc_adopt(json_t *given) {
    AUTO_JSON json_t *all_rules = json_array(), *old = providers;
    providers = given;
    if (json_equal(old, given))
        return;
    for (size_t i = 0; i < PROVIDERS_MAX; i++) {
        json_array_append(all_rules, rules_at(i));
        json_array_append(all_rules, json_object_get(json_array_get(providers, i), "keys"));
        json_decref(discoveries[i].document);
        discoveries[i] = (struct discovery){.fetching = discoveries[i].fetching};
    }
    AUTO_FREE char *text = json_to_sorted_string(all_rules);
    fingerprint = format_digest(digest_of_string(text));
    tokens_forget_admitted();
}

struct digest_text oidc_fingerprint(void) {
    return fingerprint;
}

bool oidc_is_on(void) {
    return json_array_size(providers) > 0;
}

bool oidc_may_know(const char *secret) {
    return after_prefix(secret, "ey") && strchr(secret, '.');
}

/* An answer to settings that have since been replaced does not count. */
WAITS static int run(struct job_queue *queue, json_t *job, json_t **ret_answer,
                     struct failure *failure) {
    AUTO_JSON json_t *owned = job, *asked_under = json_incref(providers);
    if (queue->count >= JOBS_WAITING_MAX)
        return fail(failure, -ENOLINK, "too many sign-ins are under way; try again");
    queue->count++;
    semaphore_take(&queue->running, JOBS_AT_ONCE);
    int result = outbound_run(json_incref(owned), -1, ret_answer, failure);
    semaphore_give(&queue->running);
    queue->count--;
    return json_equal(asked_under, providers)
               ? result
               : fail(failure, -ENOLINK, "the providers have just changed; try again");
}

static bool is_younger(const struct discovery *discovery, uint64_t age) {
    return discovery->document && monotonic_now() - discovery->fetched_at < age;
}

WAITS static void fetch_document(size_t index) {
    struct discovery *discovery = &discoveries[index];
    AUTO_JSON json_t *rules = json_incref(rules_at(index)), *answer = NULL;
    struct failure failure = {0};
    int result = outbound_run(
        json_pack("{s:s, s:O}", "op", "discover", "issuer", json_object_get(rules, "issuer")), -1,
        &answer, &failure);
    if (!json_equal(rules, rules_at(index)))
        return;
    if (result < 0) {
        metric_add(METRIC_OUTBOUND_FAILURES, 1, "peer=\"%s\"", "provider");
        if (!discovery->failure.error)
            log_warning("[oidc.%s]: %s", json_get_string(rules, "name"), failure.text);
    } else {
        json_decref(discovery->document);
        discovery->document = json_incref(answer);
        discovery->fetched_at = monotonic_now();
    }
    discovery->failure = failure;
    discovery->tried_at = monotonic_now();
}

WAITS static int discover(size_t index, uint64_t age_max, struct failure *failure) {
    struct discovery *discovery = &discoveries[index];
    if (is_younger(discovery, age_max))
        return 0;
    semaphore_take(&discovery->fetching, 1);
    if (rules_at(index) &&
        (!discovery->tried_at || monotonic_now() - discovery->tried_at > DISCOVERY_REST))
        fetch_document(index);
    semaphore_give(&discovery->fetching);
    return discovery->failure.error ? fail(failure, -ENOLINK, "the provider is unavailable: %.400s",
                                           discovery->failure.text)
                                    : 0;
}

WAITS static int verify_once(const char *token, json_t **ret_answer, struct failure *failure) {
    json_t *all = json_array();
    for (size_t i = 0; i < json_array_size(providers); i++) {
        json_t *rules = json_copy(rules_at(i));
        json_copy_members(rules,
                          is_younger(&discoveries[i], KEYS_USABLE_FOR)
                              ? discoveries[i].document
                              : json_array_get(providers, i),
                          "keys");
        json_array_append_new(all, rules);
    }
    return run(&verifications,
               json_pack("{s:s, s:o, s:o}", "op", "verify", "token", json_repaired_string(token),
                         "providers", all),
               ret_answer, failure);
}

/* One person or job keeps one id for as long as its rights stay the same. */
static json_t *identity_of(const json_t *answer) {
    json_t *identity = json_object();
    json_copy_members(identity, answer, "provider subject role tenants");
    AUTO_FREE char *text = json_to_sorted_string(identity);
    char id[TOKEN_ID_CAPACITY] = OIDC_ID_PREFIX;
    format_id(id + strlen(id), sizeof id - strlen(id), digest_of_string(text).bytes);
    json_copy_members(identity, answer, "name");
    audit_coalesce((struct audit_entry){"signed_in", id, .details = json_copy(identity)});
    json_copy_members(identity, answer, "expires_s");
    json_object_set_new(identity, "id", json_string(id));
    return identity;
}

int oidc_verify(const char *token, json_t **ret_identity, struct failure *failure) {
    AUTO_JSON json_t *first = NULL, *second = NULL;
    if (strlen(token) > JWT_BYTES_MAX)
        return fail(failure, -ENODATA, "a token may have %d bytes", JWT_BYTES_MAX);
    int result = verify_once(token, &first, failure);
    size_t index = index_of(json_get_string(first, "provider"));
    bool lacks_key = json_get_bool(first, "lacks_key");
    if (index < PROVIDERS_MAX && result != -ENOLINK &&
        !json_object_get(json_array_get(providers, index), "keys") &&
        (lacks_key || !is_younger(&discoveries[index], KEYS_FRESH_FOR))) {
        if (discover(index, 0, failure) < 0 && lacks_key)
            return failure->error;
        result = verify_once(token, &second, failure);
    }
    if (result == 0)
        *ret_identity = identity_of(second ?: first);
    return result;
}

WAITS static int find_endpoint(size_t index, const char *name, json_t **ret_url,
                               struct failure *failure) {
    int result = discover(index, KEYS_FRESH_FOR, failure);
    *ret_url = json_incref(json_object_get(discoveries[index].document, name));
    return *ret_url ? 0 : result ?: fail(failure, -ENOLINK, "the provider has no https %s", name);
}

json_t *oidc_describe_clients(void) {
    json_t *items = json_array(), *url;
    struct failure failure;
    for (size_t i = 0; i < json_array_size(providers); i++) {
        if (!client_at(i))
            continue;
        json_t *item = json_pack("{s:O}", "name", json_object_get(rules_at(i), "name"));
        json_copy_members(item, client_at(i), "client_id scopes");
        if (find_endpoint(i, "authorization_endpoint", &url, &failure) < 0)
            json_object_set_new(item, "error", json_repaired_string(failure.text));
        else
            json_object_set_new(item, "authorization_url", url);
        json_array_append_new(items, item);
    }
    return items;
}

int oidc_redeem(json_t *grant, json_t **ret_identity, struct failure *failure) {
    size_t index = index_of(json_get_string(grant, "provider"));
    AUTO_JSON json_t *client = json_incref(client_at(index)), *url = NULL, *answer = NULL;
    if (!client)
        return fail(failure, -ENODATA, "\"provider\" is none that the console signs in with");
    if (find_endpoint(index, "token_endpoint", &url, failure) < 0)
        return failure->error;
    if (!json_equal(client, client_at(index)))
        return fail(failure, -ENOLINK, "the providers have just changed; try again");
    json_t *job = json_pack("{s:s, s:O}", "op", "redeem", "url", url);
    json_copy_members(job, grant, "code code_verifier redirect_uri");
    json_copy_members(job, client, "client_id client_secret");
    if (run(&redemptions, job, &answer, failure) < 0 ||
        oidc_verify(json_get_string(answer, "token") ?: "", ret_identity, failure) < 0)
        return failure->error;
    /* An ID token may last only minutes. */
    json_int_t expires = (json_int_t)(wall_now() / SECOND) + json_get_integer(client, "session_s");
    return json_object_set_new(*ret_identity, "expires_s", json_integer(expires));
}
