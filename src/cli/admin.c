#include <poll.h>
#include <sys/ioctl.h>

#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

#define SECRET_INPUT_MAX MIB
#define INPUT_PATIENCE_MS 2000

static int list_tenants(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tenants",
                          "name sessions max_concurrent flagged created_at", failure);
}

static int show_tenant(struct invocation *invocation, struct failure *failure) {
    if (invocation->arguments[0])
        return call_and_print(invocation, "GET", "/v1/tenants/*", NULL, failure);
    AUTO_JSON json_t *own = client_list_all(&invocation->client, "/v1/tenants", failure);
    if (json_array_size(own) != 1)
        return own ? fail(failure, -EINVAL, "this token has several tenants; name one")
                   : failure->error;
    print_json(json_array_get(own, 0), invocation->wants_json);
    return 0;
}

/* A terminal has none yet, and a pipe that stays silent may be one that nobody ever writes. */
static bool has_input(void) {
    int waiting = 0;
    return !isatty(STDIN_FILENO) &&
           poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, INPUT_PATIENCE_MS) > 0 &&
           ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0;
}

/* With no file it sends no body, which can make a tenant and never resets one. */
static int put_tenant(struct invocation *invocation, struct failure *failure) {
    const char *path = invocation->arguments[1];
    AUTO_JSON json_t *policy = path ? read_json_file(path, failure) : NULL, *tenant = NULL;
    if (!path && has_input())
        return fail(failure, -EINVAL,
                    "to take the policy from standard input, end the command with -");
    if ((path && !policy) ||
        call_with_arguments(invocation, (struct api_call){"PUT", "/v1/tenants/*", .json = policy},
                            &tenant, failure) < 0)
        return failure->error;
    const json_t *dropped = json_object_get(tenant, "dropped");
    for (size_t i = 0; i < json_array_size(dropped); i++)
        log_warning("the new policy lacks %s, which is back at its default",
                    json_string_value(json_array_get(dropped, i)));
    print_json(tenant, invocation->wants_json);
    return 0;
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

static int list_hosts(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/hosts",
                          "name state zone tier version draining sessions room pool staging",
                          failure);
}

static int forget_host(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/hosts/*", NULL, failure);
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
                          "name header hosts methods paths file vault", failure);
}

/* The value is never an argument, which other users could see. */
static int put_secret(struct invocation *invocation, struct failure *failure) {
    const char *file = option_of(invocation, "file");
    const json_t *options = invocation->options;
    AUTO_BUFFER struct buffer value = {0};
    int result =
        file || option_of(invocation, "vault") ? 0 : read_file(NULL, SECRET_INPUT_MAX, &value);
    AUTO_JSON json_t *body = json_pack(
        "{s:s*, s:s*, s:o, s:s*, s:O*, s:O*}", "value",
        value.data ? after_prefix(value.data, "\xef\xbb\xbf") ?: value.data : NULL, "file", file,
        "hosts", json_incref(json_object_get(options, "host")) ?: json_array(), "header",
        option_of(invocation, "header"), "methods", json_object_get(options, "method"), "paths",
        json_object_get(options, "path"));
    json_object_set_new(body, "vault", json_string(option_of(invocation, "vault")));
    json_object_set_new(body, "query", json_string(option_of(invocation, "query")));
    if (option_of(invocation, "inject"))
        json_object_set_new(body, "inject", json_true());
    return result < 0 || !body
               ? fail(failure, -EINVAL, "expected the value on standard input, in UTF-8")
               : call_and_print(invocation, "PUT", "/v1/tenants/*/secrets/*", body, failure);
}

static int delete_secret(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/secrets/*", NULL, failure);
}

static int list_volumes(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/tenants/*/volumes",
                          "name bytes size_bytes writer created_at", failure);
}

static int create_volume(struct invocation *invocation, struct failure *failure) {
    uint64_t mebibytes = 0;
    if (option_mebibytes(invocation, "size", &mebibytes, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *body = json_pack(
        "{s:o, s:o*}", "name", json_repaired_string(invocation->arguments[1]), "size_bytes",
        mebibytes ? json_integer((json_int_t)mebibytes * (json_int_t)MIB) : NULL);
    return call_and_print(invocation, "POST", "/v1/tenants/*/volumes", body, failure);
}

static int commit_volumes(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "POST", "/v1/sessions/*/commit", NULL, failure);
}

static int release_volume(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/volumes/*/writer", NULL, failure);
}

static int put_volume(struct invocation *invocation, struct failure *failure) {
    return upload_and_print(invocation, "/v1/tenants/*/volumes/*", invocation->arguments[2],
                            failure);
}

static int delete_volume(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", "/v1/tenants/*/volumes/*", NULL, failure);
}

static const struct flag token_flags[] = {
    {"tenant", "TENANT", "Whom it acts for; may be repeated."},
    {"role", "ROLE", "tenant, the default; admin or metrics."},
    {"name", "TEXT", "What it is for."},
    {"expires", "TIME", "Such as 2030-01-31T12:00:00Z."},
    {0},
};

static const struct flag secret_flags[] = {
    {"host", "HOST", "Where it may be sent; may be repeated."},
    {"header", "NAME", "The header that may carry it; Authorization."},
    {"query", "NAME", "The parameter that may carry it; any with a name like key or token."},
    {"method", "METHOD", "Only with this method; may be repeated."},
    {"path", "PATH", "Only to this path and below; may be repeated."},
    {"inject", NULL, "Set the header on each such request, placeholder or not."},
    {"file", "NAME", "A file in [egress] secrets_dir, in place of standard input."},
    {"vault", "PATH#FIELD", "A secret in the vault, likewise."},
    {0},
};

static const struct flag volume_flags[] = {
    {"size", "SIZE", "To which it can be filled, such as 512m or 20g."},
    {0},
};

const struct verb admin_verbs[] = {
    {"tenant", "list", "", "List the tenants.", "mayfly tenant list", .run = list_tenants},
    {"tenant", "show", "[TENANT]",
     "Print its policy, in a form that put takes; by default, your own.",
     "mayfly tenant show acme > acme.json", 0, 1, show_tenant},
    {"tenant", "put", "TENANT [FILE | -]",
     "Make a tenant, or replace its whole policy with this JSON.",
     "echo '{\"max_concurrent\": 20}' | mayfly tenant put acme -", 1, 2, put_tenant},
    {"tenant", "delete", "TENANT", "Delete one that has no live session.",
     "mayfly tenant delete acme", 1, 1, delete_tenant},
    {"tenant", "unflag", "TENANT", "Say that its abuse has been reviewed.",
     "mayfly tenant unflag acme", 1, 1, unflag_tenant},
    {"token", "list", "", "List the tokens, without their secrets.", "mayfly token list",
     .run = list_tokens},
    {"token",
     "create",
     "",
     "Make a token, and print its secret this once.",
     "mayfly token create --tenant acme --name ci",
     0,
     0,
     create_token,
     {token_flags}},
    {"token", "revoke", "ID", "Revoke a token, and cut off its open requests.",
     "mayfly token revoke $token_id", 1, 1, revoke_token},
    {"host", "show", "", "Print its isolation, capacity and pools.", "mayfly host",
     .run = show_host},
    {"host", "list", "", "List the hosts of the fleet.", "mayfly host list", .run = list_hosts},
    {"host", "forget", "HOST", "Take a lost host off that list.", "mayfly host forget h7", 1, 1,
     forget_host},
    {"host", "drain", "",
     "Take no more sessions. Those that live go on; in a fleet, on other hosts.",
     "mayfly host drain", .run = drain},
    {"host", "undrain", "", "Take sessions again.", "mayfly host undrain", .run = undrain},
    {"host", "cut-egress", "", "Close every session's connections, and allow no more.",
     "mayfly host cut-egress", .run = cut_egress},
    {"host", "restore-egress", "", "Allow them again.", "mayfly host restore-egress",
     .run = restore_egress},
    {"host", "block", "[DOMAIN | RANGE]", "Block it for every session; or list what is blocked.",
     "mayfly host block example.net", 0, 1, block},
    {"host", "unblock", "DOMAIN | RANGE", "Take it off that list.",
     "mayfly host unblock example.net", 1, 1, unblock},
    {"secret", "list", "TENANT", "List its secrets, without their values.",
     "mayfly secret list acme", 1, 1, list_secrets},
    {"secret",
     "put",
     "TENANT NAME",
     "Store standard input as a secret that may be sent to those hosts.",
     "mayfly secret put acme SEARCH_KEY --host api.example.org < key.txt",
     2,
     2,
     put_secret,
     {secret_flags}},
    {"secret", "delete", "TENANT NAME", "Delete it, also from live sessions.",
     "mayfly secret delete acme SEARCH_KEY", 2, 2, delete_secret},
    {"volume", "list", "TENANT", "List its volumes.", "mayfly volume list acme", 1, 1,
     list_volumes},
    {"volume",
     "create",
     "TENANT NAME",
     "Make an empty one, for sessions to write to.",
     "mayfly volume create acme cache --size 20g",
     2,
     2,
     create_volume,
     {volume_flags}},
    {"volume", "commit", "SESSION", "Let later sessions see what this one has written so far.",
     "mayfly volume commit $ID", 1, 1, commit_volumes},
    {"volume", "release", "TENANT NAME",
     "Give up on a writer whose host is lost, and on what it has not committed.",
     "mayfly volume release acme cache", 2, 2, release_volume},
    {"volume", "put", "TENANT NAME FILE",
     "Make or replace one, from a tar or a SquashFS file; - is standard input.",
     "mayfly volume put acme weights weights.tar", 3, 3, put_volume},
    {"volume", "delete", "TENANT NAME", "Delete it. Sessions that have it keep it.",
     "mayfly volume delete acme weights", 2, 2, delete_volume},
    {0},
};
