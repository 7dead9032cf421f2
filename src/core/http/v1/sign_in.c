#include "core/http/v1/sign_in.h"

#include "core/http/proxy/forward.h"
#include "core/http/proxy/relay.h"
#include "core/http/server/auth.h"
#include "core/http/server/console_token.h"
#include "core/http/server/problem.h"
#include "core/http/v1/sessions.h"
#include "core/outbound/oidc.h"
#include "core/sandbox/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#define LINK_LIFETIME (10 * MINUTE)
#define SIGNED_IN_FOR (12 * HOUR)
/* Of links that wait to be opened. A token's oldest gives way to its newest. */
#define LINKS_OF_ONE_MAX 16
#define LINKS_MAX 10000
#define CODE_CAPACITY 33

/* Only the host that has made a link has it, so it can be opened once in a whole fleet. */
struct sign_in_link {
    struct link link;
    struct digest code;
    struct token *token;
    uint64_t expires, signed_in_until;
};

const struct field sign_in_fields[] = {
    {"code", FIELD_STRING, 1, 8 * KIB},
    {"provider", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"code_verifier", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"redirect_uri", FIELD_STRING, 1, 2 * KIB},
    {0},
};

static struct link links = LIST_INITIALIZER(links);

void get_identity(struct request *request) {
    const struct token *token = request->token;
    uint64_t expires = credential_expiry(request);
    reply_json(request, 200,
               json_pack("{s:s, s:s?, s:s, s:o, s:s?}", "id", token->id, "name",
                         json_get_string(token->row, "name"), "role", role_names[token->role],
                         "tenants", token_tenant_names(token), "expires_at",
                         expires == UINT64_MAX ? NULL : format_time(expires).text));
}

void list_providers(struct request *request) {
    reply_json(request, 200, json_pack("{s:o}", "providers", oidc_describe_clients()));
}

static void forget(struct sign_in_link *waiting) {
    list_remove(&waiting->link);
    token_unref(waiting->token);
    free(waiting);
}

/* Returns whether there is room for one more of that token's. */
static bool make_room(const struct token *token) {
    struct sign_in_link *oldest = NULL;
    size_t own = 0, all = 0;
    LIST_FOR_EACH (struct sign_in_link, waiting, &links, link) {
        if (wall_now() >= waiting->expires) {
            forget(waiting);
            continue;
        }
        all++;
        if (equal(waiting->token->id, token->id) && own++ == 0)
            oldest = waiting;
    }
    if (own >= LINKS_OF_ONE_MAX)
        forget(oldest);
    return all < LINKS_MAX;
}

void create_sign_in_link(struct request *request) {
    if (!make_room(request->token)) {
        refuse(request, RATE_LIMITED, "%d links wait to be opened", LINKS_MAX);
        return;
    }
    char random[CODE_CAPACITY];
    random_id(random, sizeof random);
    AUTO_FREE char *code = format_string("%s.%s", isolation_settings()->host, random);
    uint64_t until = MIN(wall_now() + SIGNED_IN_FOR, credential_expiry(request));
    struct sign_in_link *made = NEW(struct sign_in_link);
    *made = (struct sign_in_link){.code = digest_of_string(code),
                                  token_ref(request->token),
                                  MIN(wall_now() + LINK_LIFETIME, until),
                                  until};
    list_append(&links, &made->link);
    reply_json(request, 201,
               json_pack("{s:s, s:s+, s:s}", "code", code, "path", "/console/#code=", code,
                         "expires_at", format_time(made->expires).text));
    reply_header(request, "Cache-Control", "no-store");
}

/* Takes `token`. */
static void reply_signed_in(struct request *request, json_t *token, uint64_t expires) {
    reply_json(request, 201,
               json_pack("{s:o, s:s}", "token", token, "expires_at", format_time(expires).text));
    reply_header(request, "Cache-Control", "no-store");
}

WAITS static void open_link(struct request *request, const char *code) {
    const struct digest digest = digest_of_string(code);
    struct sign_in_link *found = NULL;
    LIST_FOR_EACH (struct sign_in_link, waiting, &links, link)
        found = digest_equal(&waiting->code, &digest) ? waiting : found;
    if (!found || wall_now() >= found->expires || found->token->is_revoked) {
        refuse(request, UNAUTHORIZED,
               "this link has been opened already, or has expired; `mayfly console` prints "
               "another");
        return;
    }
    uint64_t until = found->signed_in_until;
    AUTO_JSON json_t *token = console_token_for(found->token, until);
    struct future recorded = {0};
    struct failure failure;
    audit_record((struct audit_entry){"signed_in", found->token->id}, future_set_json, &recorded);
    forget(found);
    if (future_await(&recorded, NULL, &failure) < 0)
        reply_problem(request, problem_from_host(&failure));
    else
        reply_signed_in(request, json_incref(token), until);
}

WAITS static void redeem_at_provider(struct request *request) {
    AUTO_JSON json_t *identity = NULL;
    struct failure failure;
    if (oidc_redeem(request->body, &identity, &failure) < 0) {
        reply_problem(request, problem_from_sign_in(&failure));
        return;
    }
    uint64_t until = json_get_integer(identity, "expires_s") * SECOND;
    reply_signed_in(request, console_token_for_identity(identity, until), until);
}

void sign_in(struct request *request) {
    const char *code = json_get_string(request->body, "code");
    AUTO_FREE char *host = format_string("%.*s", (int)strcspn(code ?: "", "."), code ?: "");
    if (!code)
        refuse(request, INVALID_REQUEST, "\"code\" is missing");
    else if (json_object_get(request->body, "provider"))
        redeem_at_provider(request);
    else if (!equal(host, isolation_settings()->host) && member_find(host) && !hops_of(request))
        relay_request(request, member_find(host));
    else
        open_link(request, code);
}
