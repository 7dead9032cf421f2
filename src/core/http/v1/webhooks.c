#include "core/http/v1/webhooks.h"

#include "core/events/delivery.h"
#include "core/events/lifecycle.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/session/network/connector.h"
#include "core/tenant/webhook.h"
#include "lib/rules.h"
#include "lib/text.h"

#define URL_BYTES_MAX (2 * KIB)

const struct field webhook_fields[] = {
    {"url", FIELD_STRING, 1, URL_BYTES_MAX},
    {"types", FIELD_LIST, 1, KIB},
    {"new_secret", FIELD_BOOLEAN},
    {0},
};

static json_t *describe(const struct tenant *tenant, const char *name, const json_t *webhook) {
    json_t *item = json_pack("{s:s, s:s}", "name", name, "created_at",
                             format_time(json_get_integer(webhook, "created")).text);
    json_copy_members(item, webhook, "url types");
    json_object_update_new(item, delivery_describe_trouble(tenant, name));
    return item;
}

/* One page holds them all. */
void list_webhooks(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant)
        return;
    json_t *items = json_array(), *webhook;
    const char *name;
    json_object_foreach (tenant->webhooks, name, webhook)
        json_array_append_new(items, describe(tenant, name, webhook));
    reply_json(request, 200, json_pack("{s:o, s:n}", "items", items, "next"));
}

static json_t *check(const struct tenant *tenant, const char *name, const json_t *body,
                     char host[static HOST_CHARS_MAX + 1]) {
    const json_t *types = json_object_get(body, "types");
    unsigned port = url_destination(json_get_string(body, "url") ?: "", host);
    struct failure failure;
    if (!tenant_name_is_valid(name))
        return problem_new(INVALID_REQUEST,
                           "a webhook's name is up to %d letters, digits and \"-_.\", and begins "
                           "with a letter or a digit",
                           TENANT_NAME_MAX);
    if (!port)
        return problem_new(INVALID_REQUEST, "\"url\" must be http or https, with a name or an IPv4 "
                                            "address, and with no password or space");
    if (connector_check(tenant, host, port, &failure) < 0)
        return problem_new(EGRESS_NOT_ALLOWED, "\"url\": %s", failure.text);
    for (size_t i = 0; i < json_array_size(types); i++)
        if (!is_event_type(json_string_value(json_array_get(types, i))))
            return problem_new(INVALID_REQUEST,
                               "\"types\": there is no \"%.80s\"; one is like session.ended",
                               json_string_value(json_array_get(types, i)));
    return !json_object_get(tenant->webhooks, name) &&
                   json_object_size(tenant->webhooks) >= TENANT_WEBHOOKS_MAX
               ? problem_new(TOO_LARGE, "a tenant may have %d webhooks", TENANT_WEBHOOKS_MAX)
               : NULL;
}

/* One that exists keeps its secret, and its place among the events. */
WAITS static void put(struct request *request, const struct tenant *tenant) {
    const char *name = lower_case(request->parameters[1]);
    char host[HOST_CHARS_MAX + 1];
    json_t *problem = check(tenant, name, request->body, host);
    if (problem) {
        reply_problem(request, problem);
        return;
    }
    const json_t *old = json_object_get(tenant->webhooks, name);
    bool is_new = !old, has_new_secret = is_new || json_get_bool(request->body, "new_secret");
    AUTO_JSON json_t *webhook = json_pack("{s:I}", "created", (json_int_t)wall_now());
    json_copy_members(webhook, old, "created secret");
    json_copy_members(webhook, request->body, "url types");
    if (has_new_secret)
        json_object_set_new(webhook, "secret", webhook_secret_new());
    if (!AWAIT_OR_REFUSE(request, NULL, webhook_put, tenant, name, webhook, host,
                         request->token->id))
        return;
    json_t *description = describe(tenant, name, webhook);
    if (has_new_secret)
        json_copy_members(description, webhook, "secret");
    reply_json(request, is_new ? 201 : 200, description);
    reply_header(request, "Cache-Control", "no-store");
}

/* One at a time, so that each sees how many there are. */
void put_webhook(struct request *request) {
    struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant || !spend_audit(request))
        return;
    semaphore_take(&tenant_ref(tenant)->putting_webhook, 1);
    put(request, tenant);
    semaphore_give(&tenant->putting_webhook);
    tenant_unref(tenant);
}

void delete_webhook(struct request *request) {
    const char *name = lower_case(request->parameters[1]);
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (tenant && !json_object_get(tenant->webhooks, name))
        refuse(request, NOT_FOUND, "the tenant has no webhook of that name");
    else if (tenant)
        webhook_delete(tenant, name, request->token->id, reply_done, request);
}
