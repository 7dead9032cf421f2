/* webhook: where a tenant's events are sent. */
#include "cli/calls.h"
#include "cli/commands.h"

static int list_webhooks(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tenants/*/webhooks",
                          "name url types failing_since error", failure);
}

static int put_webhook(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *body =
        json_pack("{s:o, s:O*, s:b}", "url", json_repaired_string(invocation->arguments[2]),
                  "types", json_object_get(invocation->options, "type"), "new_secret",
                  option_of(invocation, "new-secret") != NULL);
    return call_and_print(invocation, "PUT", "/v1/tenants/*/webhooks/*", body, failure);
}

static int delete_webhook(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/webhooks/*", NULL, failure);
}

static const struct flag flags[] = {
    {"type", "TYPE", "Only such events, as session.ended; may be repeated."},
    {"new-secret", NULL, "Replace the secret of one that exists."},
    {0},
};

const struct verb webhook_verbs[] = {
    {"webhook", "list", "TENANT", "List its webhooks, and why any is failing.",
     "mayfly webhook list acme", 1, 1, list_webhooks},
    {"webhook",
     "put",
     "TENANT NAME URL",
     "Make or change one. A new one's secret is printed this once.",
     "mayfly webhook put acme billing https://billing.example.org/mayfly",
     3,
     3,
     put_webhook,
     {flags}},
    {"webhook", "delete", "TENANT NAME", "Delete it, with what it has yet to be sent.",
     "mayfly webhook delete acme billing", 2, 2, delete_webhook},
    {0},
};
