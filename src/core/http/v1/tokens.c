#include "core/http/v1/tokens.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/sessions.h"
#include "core/tenant/token_records.h"
#include "lib/cleanup.h"
#include "lib/text.h"

const struct field token_fields[] = {
    {"role", FIELD_CHOICE, .words = role_names},
    {"tenants", FIELD_LIST, 0, 64 * KIB},
    {"expires_at", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {0},
};

/* Returns a problem, or NULL. */
static json_t *make_plan(const json_t *body, struct token_plan *plan) {
    const char *expires = json_get_string(body, "expires_at");
    const json_t *names = json_object_get(body, "tenants");
    plan->name = json_get_string(body, "name");
    plan->role = role_named(json_get_string(body, "role"));
    if (expires && !parse_time(expires, &plan->expires))
        return problem_new(INVALID_REQUEST,
                           "\"expires_at\" must be a time such as 2030-01-31T12:00:00Z");
    if (expires && plan->expires <= wall_now())
        return problem_new(INVALID_REQUEST, "\"expires_at\" is in the past");
    if ((plan->role == ROLE_TENANT) != (json_array_size(names) > 0))
        return problem_new(
            INVALID_REQUEST,
            "\"tenants\" must name at least one for the role tenant, and none for another");

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const struct tenant *tenant = tenant_find(name);
        if (!tenant)
            return problem_new(INVALID_REQUEST, "\"tenants\": there is no tenant \"%.80s\"", name);
        json_object_set_new(plan->tenants, tenant->name, json_integer(tenant->number));
    }
    return NULL;
}

void create_token(struct request *request) {
    AUTO_JSON json_t *tenants = json_object();
    struct token_plan plan = {.tenants = tenants};
    json_t *problem = make_plan(request->body, &plan);
    if (problem) {
        reply_problem(request, problem);
        return;
    }
    char secret[TOKEN_SECRET_CAPACITY];
    if (!AWAIT_OR_REFUSE(request, NULL, token_create, &plan, request->token->id, secret))
        return;
    const struct token *token = token_with_secret(secret);
    if (!token) {
        refuse(request, INVALID_STATE, "the token has been revoked already");
        return;
    }
    json_t *description = token_describe(token);
    json_object_set_new(description, "token", json_string(secret));
    reply_json(request, 201, description);
    reply_header(request, "Cache-Control", "no-store");
}

static json_t *describe_row(const json_t *row) {
    return json_incref(json_object_get(row, "token"));
}

void list_tokens(struct request *request) {
    struct page page;
    if (!query_page(request, &page))
        return;
    AUTO_JSON json_t *rows = json_array();
    LIST_FOR_EACH (struct token, token, tokens_all(), link) {
        json_int_t number = json_get_integer(token->row, "number");
        if ((uint64_t)number > page.after && json_array_size(rows) < page.fetch)
            json_array_append_new(
                rows, json_pack("{s:I, s:o}", "number", number, "token", token_describe(token)));
    }
    reply_page(request, rows, describe_row);
}

static void on_revoked(void *request, json_t *rows, const struct failure *failure) {
    auth_review(request);
    reply_done(request, rows, failure);
}

void revoke_token(struct request *request) {
    const struct token *token = token_with_id(request->parameters[0]);
    if (token && token_is_admitted(token))
        refuse(request, INVALID_STATE,
               "that is a provider's identity; take its rights away there, or in the config");
    else if (token)
        token_revoke(token, request->token->id, on_revoked, request);
    else
        refuse(request, NOT_FOUND, "there is no token with that id");
}
