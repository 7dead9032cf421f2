#include "core/session/previews.h"

#include "core/db/sealing.h"
#include "core/outbound/token_reference.h"
#include "core/session/change.h"
#include "core/session/operation.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/preview_protocol.h"

#define ID_CAPACITY 13

static const struct preview_settings *current;
static char *current_flaw;

void previews_configure(const struct preview_settings *settings, const char *flaw) {
    current = settings;
    current_flaw = flaw ? copy_string(flaw) : NULL;
}

const struct preview_settings *preview_settings(void) {
    return current;
}

const char *previews_flaw(void) {
    return current ? current_flaw : "they are not set up";
}

bool previews_use_https(void) {
    return current->https || *current->key;
}

static unsigned own_port(void) {
    return strtoul((strrchr(current->listen, ':') ?: ":") + 1, NULL, 10);
}

char *previews_authority(void) {
    unsigned port = current->public_port ?: own_port();
    bool is_usual = port == (previews_use_https() ? HTTPS_PORT : HTTP_PORT);
    return lower_case(is_usual ? copy_string(current->domain)
                               : format_string("%s:%u", current->domain, port));
}

json_t *previews_url_in_fleet(const char *api_url) {
    const char *host = strstr(api_url, "://");
    if (previews_flaw() || !host || after_prefix(current->listen, "127.") ||
        after_prefix(current->listen, "localhost:") || after_prefix(current->listen, "[::1]"))
        return NULL;
    host += strlen("://");
    int size = (int)(*host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":/"));
    return json_sprintf("http%s://%.*s:%u", *current->key ? "s" : "", size, host, own_port());
}

static uint64_t end_of(const json_t *preview) {
    uint64_t time = UINT64_MAX;
    parse_time(json_get_string(preview, "expires_at") ?: "", &time);
    return time;
}

static json_t *still_valid(const struct session *session) {
    json_t *valid = json_object(), *preview;
    const char *port;
    json_object_foreach (json_object_get(session->settings, "previews"), port, preview)
        if (wall_now() < end_of(preview))
            json_object_set(valid, port, preview);
    return valid;
}

/* While its id stays, so do the secrets that were given out for it. */
static void renew(json_t *preview, const json_t *old) {
    char id[ID_CAPACITY];
    random_id(id, sizeof id);
    json_object_set_new(preview, "id", json_string(json_get_string(old, "id") ?: id));
    if (old && !json_get_bool(preview, "public") && end_of(old) > end_of(preview))
        json_object_set(preview, "expires_at", json_object_get(old, "expires_at"));
}

int preview_put(struct session *session, const char *port, json_t *preview, const char *actor,
                struct failure *failure) {
    AUTO_OPERATION struct operation operation;
    if (operation_begin(&operation, session, OPERATION_CHANGE, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *previews = still_valid(session),
                     *secrets = json_copy(session->network.secrets);
    if (preview) {
        renew(preview, json_object_get(previews, port));
        json_object_set(previews, port, preview);
    } else if (json_object_del(previews, port) < 0) {
        return fail(failure, -ENOENT, "the session has no preview of port %.20s", port);
    }
    if (json_object_size(previews) > PREVIEWS_MAX)
        return fail(failure, -E2BIG, "a session may have previews of %d ports", PREVIEWS_MAX);
    AUTO_JSON json_t *change = json_pack("{s:O}", "previews", previews);
    return session_change(session, change, secrets, actor, failure);
}

static const json_t *preview_of(const struct session *session, unsigned port) {
    AUTO_FREE char *key = format_string("%u", port);
    return json_object_get(json_object_get(session->settings, "previews"), key);
}

static struct digest sign(const struct session *session, unsigned port, const char *token_id,
                          uint64_t expires_s) {
    AUTO_FREE char *claim =
        format_string("preview 1.%s.%u.%s.%s.%lu", session->id, port,
                      json_get_string(preview_of(session, port), "id") ?: "", token_id, expires_s);
    return sign_claim(claim);
}

json_t *preview_url(const struct session *session, unsigned port, const char *token_id,
                    uint64_t expires) {
    AUTO_FREE char *authority = previews_authority();
    AUTO_FREE char *query =
        format_string("?" PREVIEW_SECRET_NAME "=%s.%lu.%s", token_id, expires / SECOND,
                      format_digest(sign(session, port, token_id, expires / SECOND)).text);
    return json_sprintf("http%s://%u-%s.%s/%s", previews_use_https() ? "s" : "", port, session->id,
                        authority, json_get_bool(preview_of(session, port), "public") ? "" : query);
}

/* A preview ends with the token that has made it. */
static struct token *usable_token(const struct session *session, const char *id) {
    struct token *token = token_with_reference(id);
    return token && !token_has_expired(token) && token_tenant(token, session_tenant_name(session))
               ? token
               : NULL;
}

static struct token *signer_of(const struct session *session, unsigned port, const char *secret) {
    AUTO_FREE char *copy = copy_string(secret);
    char *signature = copy, *token_id = strsep(&signature, "."), *time = strsep(&signature, ".");
    uint64_t expires_s;
    struct digest given;
    if (!signature || !parse_number(time, 10, &expires_s) ||
        !parse_hex(signature, &given, sizeof given))
        return NULL;
    const struct digest expected = sign(session, port, token_id, expires_s);
    return digest_equal(&given, &expected) && wall_now() / SECOND < expires_s
               ? usable_token(session, token_id)
               : NULL;
}

static struct token *publisher_of(const struct session *session, const json_t *preview) {
    const struct tenant *tenant = tenant_find(session_tenant_name(session));
    return json_get_bool(preview, "public") && wall_now() < end_of(preview) && tenant &&
                   json_get_bool(tenant->policy, "public_previews")
               ? usable_token(session, json_get_string(preview, "token_id"))
               : NULL;
}

/* A port that has a preview of its own is not among every port. */
const json_t *preview_admit(const struct session *session, unsigned port, const char *secret,
                            struct token **ret_token) {
    const json_t *own = preview_of(session, port),
                 *preview = own
                                ?: json_object_get(json_object_get(session->settings, "previews"),
                                                   EVERY_PORT);
    *ret_token = publisher_of(session, preview) ?: own ? signer_of(session, port, secret) : NULL;
    return *ret_token ? preview : NULL;
}
