#include "cli/calls.h"
#include "cli/chain.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* One that has been deleted still has records, and a new one may have none yet. */
static int require_known(struct invocation *invocation, const char *option, const char *route,
                         struct failure *failure) {
    const char *name = option_of(invocation, option);
    if (!name)
        return 0;
    AUTO_BUFFER struct buffer search = {0}, own = {0};
    AUTO_JSON json_t *page = NULL;
    buffer_printf(&search, "/v1/audit?limit=1");
    options_to_query(invocation, equal(option, "tenant") ? "tenant" : "tenant session", &search);
    buffer_printf(&own, "%s/", route);
    append_escaped(&own, *name ? name : "-");
    if (client_call(&invocation->client, &(struct api_call){"GET", search.data}, &page, failure) <
        0)
        return failure->error;
    if (json_array_size(json_object_get(page, "items")) > 0 ||
        client_call(&invocation->client, &(struct api_call){"GET", own.data}, NULL, failure) == 0 ||
        invocation->client.status != 404)
        return 0;
    return fail(failure, -ENOENT, "--%s: there is no %s \"%.80s\", and no record of one", option,
                option, name);
}

static int search(struct invocation *invocation, struct failure *failure) {
    if (require_known(invocation, "tenant", "/v1/tenants", failure) < 0 ||
        require_known(invocation, "session", "/v1/sessions", failure) < 0)
        return failure->error;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/audit");
    options_to_query(invocation, "session tenant destination kind since", &path);
    return list_and_print(invocation, path.data, "number time kind actor tenant session", failure);
}

static int check_record(void *check, json_t *record, struct failure *failure) {
    return chain_check_add(check, record, failure);
}

static int verify(struct invocation *invocation, struct failure *failure) {
    struct chain_check check = {0};
    AUTO_FREE char *head = lower_case(copy_string(option_of(invocation, "head") ?: "0:"));
    char *hash = head;
    uint64_t known;
    if (!parse_number(strsep(&hash, ":"), 10, &known) || !hash || known > INT64_MAX)
        return fail(failure, -EINVAL, "--head takes NUMBER:HASH, as an earlier run printed it");
    check.known = (int64_t)known;
    check.known_hash = hash;

    /* A tenant's token sees only its own records, whose gaps would look like tampering. */
    AUTO_JSON json_t *host = NULL;
    if (client_call(&invocation->client, &(struct api_call){"GET", "/v1/host"}, &host, failure) < 0)
        return failure->error;
    /* Each host of a fleet has a chain of its own. */
    client_name_host(&invocation->client, json_get_string(host, "host"));
    if (client_list(&invocation->client, "/v1/audit", check_record, &check, failure) < 0 ||
        chain_check_end(&check, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *summary =
        json_pack("{s:I, s:I, s:s}", "first", (json_int_t)check.first, "last",
                  (json_int_t)check.last, "hash", check.last_hash.text);
    if (invocation->wants_json)
        print_json(summary, true);
    else
        printf("Records %ld to %ld are whole. The head is %ld:%s\n", check.first, check.last,
               check.last, check.last_hash.text);
    return 0;
}

static const struct flag search_flags[] = {
    {"session", "SESSION", "Of that session."},
    {"tenant", "TENANT", "Of that tenant."},
    {"destination", "HOST", "About that host, or HOST:PORT."},
    {"kind", "KIND", "Such as exec.started."},
    {"since", "TIME", "From that time or date."},
    {0},
};

static const struct flag verify_flags[] = {
    {"head", "NUMBER:HASH", "A head that an earlier run printed, which the chain must have."},
    {0},
};

const struct verb audit_verbs[] = {
    {"audit",
     "search",
     "",
     "List records, oldest first. --json shows all of each.",
     "mayfly audit search --session $id\nmayfly audit --tenant acme --since 2030-01-31 --json",
     0,
     0,
     search,
     {search_flags}},
    {"audit",
     "verify",
     "",
     "Follow the hash chain, and exit with 1 if it is broken.",
     "mayfly audit verify",
     0,
     0,
     verify,
     {verify_flags}},
    {0},
};
