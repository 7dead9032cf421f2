#include "cli/admin.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/verb.h"

#define SECRET_INPUT_MAX MIB

static int list_tenants(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tenants",
                          "name sessions max_concurrent flagged created_at", failure);
}

static int show_tenant(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "GET", "/v1/tenants/*", NULL, failure);
}

static int put_tenant(struct invocation *invocation, struct failure *failure) {
    const char *path = invocation->arguments[1];
    AUTO_JSON json_t *policy = path ? read_json_file(path, failure) : json_object();
    return policy ? call_and_print(invocation, "PUT", "/v1/tenants/*", policy, failure)
                  : failure->error;
}

static int delete_tenant(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*", NULL, failure);
}

static int unflag_tenant(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/flag", NULL, failure);
}

static int list_tokens(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tokens", "id role tenants name expires_at", failure);
}

static int create_token(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *body =
        json_pack("{s:s*, s:O*, s:s*, s:s*}", "role", option_of(invocation, "role"), "tenants",
                  json_object_get(invocation->options, "tenant"), "name",
                  option_of(invocation, "name"), "expires_at", option_of(invocation, "expires"));
    return call_and_print(invocation, "POST", "/v1/tokens", body, failure);
}

static int revoke_token(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tokens/*", NULL, failure);
}

static int show_host(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "GET", "/v1/host", NULL, failure);
}

static int drain(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "POST", "/v1/host/drain", NULL, failure);
}

static int undrain(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/host/drain", NULL, failure);
}

static int cut_egress(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "POST", "/v1/host/egress-cut", NULL, failure);
}

static int restore_egress(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/host/egress-cut", NULL, failure);
}

static int block(struct invocation *invocation, struct failure *failure) {
    return invocation->arguments[0]
               ? call_and_print(invocation, "PUT", "/v1/host/blocked/*", NULL, failure)
               : list_and_print(invocation, "/v1/host/blocked", "entry", failure);
}

static int unblock(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/host/blocked/*", NULL, failure);
}

static int list_secrets(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tenants/*/secrets",
                          "name header hosts methods paths file", failure);
}

/* The value is never an argument, which other users could see. */
static int put_secret(struct invocation *invocation, struct failure *failure) {
    const char *file = option_of(invocation, "file");
    const json_t *options = invocation->options;
    AUTO_BUFFER struct buffer value = {0};
    int result = file ? 0 : read_file(NULL, SECRET_INPUT_MAX, &value);
    AUTO_JSON json_t *body = json_pack(
        "{s:s*, s:s*, s:o, s:s*, s:O*, s:O*}", "value",
        value.data ? after_prefix(value.data, "\xef\xbb\xbf") ?: value.data : NULL, "file", file,
        "hosts", json_incref(json_object_get(options, "host")) ?: json_array(), "header",
        option_of(invocation, "header"), "methods", json_object_get(options, "method"), "paths",
        json_object_get(options, "path"));
    return result < 0 || !body
               ? fail(failure, -EINVAL, "expected the value on standard input, in UTF-8")
               : call_and_print(invocation, "PUT", "/v1/tenants/*/secrets/*", body, failure);
}

static int delete_secret(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/secrets/*", NULL, failure);
}

static int list_volumes(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tenants/*/volumes", "name bytes created_at", failure);
}

static int put_volume(struct invocation *invocation, struct failure *failure) {
    return upload_and_print(invocation, "/v1/tenants/*/volumes/*", invocation->arguments[2],
                            failure);
}

static int delete_volume(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/volumes/*", NULL, failure);
}

static const struct verb verbs[] = {
    {"tenant", "list", "", "List the tenants.", .run = list_tenants},
    {"tenant", "show", "NAME", "Print its policy, in a form that put takes.", 1, 1,
     .run = show_tenant},
    {"tenant", "put", "NAME [FILE | -]",
     "Make a tenant, or replace its whole policy with this JSON.", 1, 2, .run = put_tenant},
    {"tenant", "delete", "NAME", "Delete one that has no live session.", 1, 1,
     .run = delete_tenant},
    {"tenant", "unflag", "NAME", "Say that its abuse has been reviewed.", 1, 1,
     .run = unflag_tenant},
    {"token", "list", "", "List the tokens, without their secrets.", .run = list_tokens},
    {"token", "create", "[--tenant NAME]... [--role admin|metrics] [--name TEXT] [--expires TIME]",
     "Make a token, and print its secret this once.", .options = "tenant role name expires",
     .run = create_token},
    {"token", "revoke", "ID", "Revoke a token, and cut off its open requests.", 1, 1,
     .run = revoke_token},
    {"host", "show", "", "Print its isolation, capacity and pools.", .run = show_host},
    {"host", "drain", "", "Take no more sessions. Those that live go on.", .run = drain},
    {"host", "undrain", "", "Take sessions again.", .run = undrain},
    {"host", "cut-egress", "", "Close every session's connections, and allow no more.",
     .run = cut_egress},
    {"host", "restore-egress", "", "Allow them again.", .run = restore_egress},
    {"host", "block", "[DOMAIN | RANGE]", "Block it for every session; or list what is blocked.", 0,
     1, .run = block},
    {"host", "unblock", "DOMAIN | RANGE", "Take it off that list.", 1, 1, .run = unblock},
    {"secret", "list", "TENANT", "List its secrets, without their values.", 1, 1,
     .run = list_secrets},
    {"secret", "put",
     "TENANT NAME [--host HOST]... [--header NAME] [--method METHOD]... [--path PATH]... [--file "
     "NAME]",
     "Store standard input as a secret that may be sent to those hosts.", 2, 2,
     "host header method path file", put_secret},
    {"secret", "delete", "TENANT NAME", "Delete it, also from live sessions.", 2, 2,
     .run = delete_secret},
    {"volume", "list", "TENANT", "List its volumes.", 1, 1, .run = list_volumes},
    {"volume", "put", "TENANT NAME FILE",
     "Make or replace one, from a tar or a SquashFS file; - is standard input.", 3, 3,
     .run = put_volume},
    {"volume", "delete", "TENANT NAME", "Delete it. Sessions that have it keep it.", 2, 2,
     .run = delete_volume},
    {0},
};

int command_admin(int argc, char **argv) {
    return verbs_run(verbs, argc, argv);
}
