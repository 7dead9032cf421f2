/* env and console: what points a program, or a browser, at this daemon. */
#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/preview_protocol.h"

static const char *authorities(void) {
    const char *path = getenv("MAYFLY_CA_FILE");
    return path && *path ? path : NULL;
}

static void print_export(const char *name, const char *value) {
    printf("export %s='", name);
    for (; *value; value++)
        fputs(*value == '\'' ? "'\\''" : (char[]){*value, '\0'}, stdout);
    puts("'");
}

/* A URL that an SDK has no variable for is made from E2B_DOMAIN, and this one never resolves. */
static int print_variables(struct invocation *invocation, struct failure *failure) {
    struct client *client = &invocation->client;
    if (client_call(client, &(struct api_call){"GET", "/v1/tenants?limit=1"}, NULL, failure) < 0)
        return failure->error;
    const char *token = after_prefix(client->authorization, AUTHORIZATION_OPENING),
               *url = client->url, *name;
    AUTO_BUFFER struct buffer digits = {0};
    format_hex(buffer_reserve(&digits, 2 * strlen(token) + 1), token, strlen(token));
    AUTO_JSON json_t *variables = json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:s+, s:s, s:s*, s:s*}", "MAYFLY_URL", url, "MAYFLY_TOKEN",
        token, "E2B_API_URL", url, "E2B_SANDBOX_URL", url, "E2B_VOLUME_API_URL", url, "E2B_API_KEY",
        E2B_KEY_PREFIX, digits.data, "E2B_DOMAIN", "mayfly.invalid", "MAYFLY_CA_FILE",
        authorities(), "NODE_EXTRA_CA_CERTS", authorities());
    json_t *value;
    if (invocation->wants_json)
        print_json(variables, true);
    json_object_foreach (invocation->wants_json ? NULL : variables, name, value)
        print_export(name, json_string_value(value));
    return 0;
}

static int print_link(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *made = NULL;
    if (client_call(&invocation->client, &(struct api_call){"POST", "/v1/sign-in/links"}, &made,
                    failure) < 0)
        return failure->error;
    json_object_set_new(
        made, "url",
        json_sprintf("%s%s", invocation->client.url, json_get_string(made, "path") ?: ""));
    print_made(invocation, made, "url");
    return 0;
}

const struct verb env_verbs[] = {
    {"env", NULL, "",
     "Print the variables that point mayfly's clients and E2B's SDKs at the daemon.\n"
     "They hold the token.",
     "eval \"$(mayfly env)\"", 0, 0, print_variables},
    {"console", NULL, "",
     "Print a link that signs a browser in to the console, with this token's rights.\n"
     "It opens once, within ten minutes.",
     "mayfly console", 0, 0, print_link},
    {0},
};
