#include "core/http/server/auth.h"

#include "core/fleet/freshness.h"
#include "core/http/server/console_token.h"
#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/server/route.h"
#include "core/outbound/oidc.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define REVIEW_PERIOD SECOND
/* Half of the calls that an agent takes, so that visitors cannot shut the session's owner out. */
#define VISITS_MAX 128

struct asking {
    struct request *request;
    void (*then)(struct request *request);
};

static struct link open_requests = LIST_INITIALIZER(open_requests);
static struct timer review_timer;

static void on_review_timer(struct timer *timer) {
    auth_review(NULL);
}

static const char *bearer_secret(const struct request *request) {
    static const char scheme[] = "Bearer ";
    const char *header = request_header(request, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    return header + strlen(scheme) + strspn(header + strlen(scheme), " ");
}

bool has_console_token(const struct request *request) {
    return console_token_expiry(bearer_secret(request) ?: "") != UINT64_MAX;
}

uint64_t credential_expiry(const struct request *request) {
    return MIN(request->token->expires ?: UINT64_MAX,
               console_token_expiry(bearer_secret(request) ?: ""));
}

/* A tunnel lasts only as long as the credential that has opened it. */
static bool still_holds(const struct request *request) {
    return !request->token->is_revoked && wall_now() < credential_expiry(request) &&
           !(request->is_visit && request->route->upgrades && request->session &&
             !request->dialect->admit(request, request->session));
}

/* Or a crowd at a preview would use up its owner's rate. */
static bool is_counted(const struct request *request) {
    return request->token->role == ROLE_TENANT && !request->is_part && !request->is_visit;
}

void auth_review(const struct request *spared) {
    LIST_FOR_EACH (struct request, request, &open_requests, link) {
        if (still_holds(request))
            continue;
        list_remove(&request->link);
        if (request != spared)
            request_cut_off(request);
    }
    if (!list_is_empty(&open_requests))
        timer_start(&review_timer, REVIEW_PERIOD, on_review_timer);
}

static struct tenant *first_tenant(const struct token *token) {
    const char *name;
    json_t *number;
    json_object_foreach (token->tenants, name, number)
        if (token_tenant(token, name))
            return token_tenant(token, name);
    return NULL;
}

const char *find_bearer_token(const struct request *request, struct token **ret_token) {
    const char *secret = bearer_secret(request);
    return secret
               ? accept_token(token_with_secret(secret) ?: console_token_behind(secret), ret_token)
               : "send the header \"Authorization: Bearer TOKEN\"";
}

static char *unknown_secret(const struct request *request) {
    const char *secret = request_header(request, "X-API-Key") ?: bearer_secret(request);
    return secret && !token_with_secret(secret) ? secret_unwrapped(secret) : NULL;
}

WAITS static void ask_provider(void *userdata) {
    const struct asking asking = *(struct asking *)userdata;
    struct request *request = asking.request;
    AUTO_FREE char *secret = unknown_secret(request);
    AUTO_JSON json_t *identity = NULL;
    struct failure failure;
    request_hold(request, true);
    if (oidc_verify(secret, &identity, &failure) < 0) {
        reply_problem(request, problem_from_sign_in(&failure));
        return;
    }
    token_admit(secret, identity);
    asking.then(request);
    request_note_token(request);
}

bool consult_provider(struct request *request, void (*then)(struct request *request)) {
    AUTO_FREE char *secret = oidc_is_on() ? unknown_secret(request) : NULL;
    if (!secret || !oidc_may_know(secret))
        return false;
    task_start(ask_provider, &(struct asking){request, then});
    return true;
}

const char *accept_token(struct token *token, struct token **ret_token) {
    if (!token)
        return "the token is not valid";
    if (token_has_expired(token))
        return "the token has expired";
    if (token->role == ROLE_TENANT && !first_tenant(token))
        return token_is_admitted(token) ? "none of the token's tenants exists"
                                        : "the token's tenants have been deleted";
    *ret_token = token_ref(token);
    return NULL;
}

bool authenticate(struct request *request) {
    const char *flaw = request->dialect->find_token(request, &request->token);
    if (flaw) {
        refuse(request, UNAUTHORIZED, "%s", flaw);
        return false;
    }
    list_append(&open_requests, &request->link);
    if (!timer_is_running(&review_timer))
        timer_start(&review_timer, REVIEW_PERIOD, on_review_timer);
    /* The host's own token goes on working, for its operator; and so does its monitoring. */
    struct failure stale;
    if (freshness_check(&stale) < 0 && request->token->role != ROLE_METRICS &&
        !json_get_integer(request->token->row, "is_from_file")) {
        refuse(request, FLEET_UNAVAILABLE, "%s", stale.text);
        return false;
    }
    /* Where it can be, a flood is refused before it costs anything more. */
    return json_object_size(request->token->tenants) != 1 || act_for(request, NULL);
}

bool admit_visitor(struct request *request, struct session *session) {
    struct token *token = session ? request->dialect->admit(request, session) : NULL;
    if (!token || !token_tenant(token, session_tenant_name(session)) ||
        accept_token(token, &token)) {
        refuse(request, UNAUTHORIZED, "the URL's signature is wrong, or has expired");
        return false;
    }
    token_unref(request->token);
    request->token = token;
    request->is_visit = true;
    if (session->visits_open >= VISITS_MAX)
        refuse(request, CAPACITY_UNAVAILABLE,
               "the session's previews have %d requests open already", VISITS_MAX);
    return !request_is_answered(request);
}

bool authorize(struct request *request) {
    const struct route *route = request->route;
    enum role role = request->token->role;
    bool is_undecided = route->session != NO_SESSION && !request->session;
    if (role == ROLE_ADMIN ||
        (role == ROLE_METRICS ? route->access == ACCESS_METRICS
                              : route->access == ACCESS_TENANT || is_undecided))
        return true;
    refuse(request, FORBIDDEN, "this route is not for a %s token; use an admin's",
           role_names[role]);
    return false;
}

bool act_for(struct request *request, struct tenant *tenant) {
    tenant = tenant ?: first_tenant(request->token);
    if (request->tenant || !tenant)
        return true;
    request->tenant = tenant_ref(tenant);
    if (!is_counted(request))
        return true;

    if (++tenant->requests_open > tenant_max_open_requests(tenant))
        refuse(request, RATE_LIMITED, "the tenant %s has %lu requests open already", tenant->name,
               tenant_max_open_requests(tenant));
    else if (bucket_try(&tenant->requests, monotonic_now(), tenant_requests_per_s(tenant)) > 0)
        refuse(request, RATE_LIMITED, "the tenant %s may make %g requests a second", tenant->name,
               tenant_requests_per_s(tenant));
    return !request_is_answered(request);
}

struct tenant *choose_tenant(struct request *request, const char *name) {
    const struct token *token = request->token;
    AUTO_JSON json_t *names = token_tenant_names(token);
    if (!name && json_array_size(names) > 1) {
        refuse(request, INVALID_REQUEST, "this token has several tenants; name one as \"tenant\"");
        return NULL;
    }
    name = name ?: json_string_value(json_array_get(names, 0)) ?: DEFAULT_TENANT;
    struct tenant *tenant = token_tenant(token, name);
    if (!act_for(request, tenant))
        return NULL;
    if (!tenant)
        refuse(request, NOT_FOUND, "\"tenant\": there is no tenant \"%.80s\"", name);
    return tenant;
}

bool choose_listed_tenants(struct request *request, json_t **ret_names) {
    const char *name = query_string(request, "tenant");
    const struct tenant *tenant = name ? choose_tenant(request, name) : NULL;
    if (name ? !tenant : !act_for(request, NULL))
        return false;
    if (tenant || request->token->role != ROLE_ADMIN)
        *ret_names = tenant ? json_pack("[s]", tenant->name) : token_tenant_names(request->token);
    return true;
}

bool spend_audit(struct request *request) {
    const struct tenant *tenant = request->tenant;
    if (request->token->role == ROLE_ADMIN || !tenant_is_over_audit_budget(tenant))
        return true;
    refuse(request, RATE_LIMITED, "the tenant %s has used its %lu bytes of audit a day",
           tenant->name, tenant_audit_bytes_per_day(tenant));
    return false;
}

void auth_end_request(struct request *request) {
    list_remove(&request->link);
    if (request->tenant && is_counted(request))
        request->tenant->requests_open--;
    tenant_unref(request->tenant);
    token_unref(request->token);
}
