#include "cli/audit.h"

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/chain.h"
#include "cli/verb.h"

static int search(struct invocation *invocation, struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/audit?");
    const char *name;
    json_t *values;
    json_object_foreach (invocation->options, name, values) {
        buffer_printf(&path, "&%s=", name);
        append_escaped(&path, option_of(invocation, name));
    }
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
    if (client_call(&invocation->client, &(struct api_call){"GET", "/v1/host"}, NULL, failure) <
            0 ||
        client_list(&invocation->client, "/v1/audit", check_record, &check, failure) < 0 ||
        chain_check_end(&check, failure) < 0)
        return failure->error;
    printf("Records %ld to %ld are whole. The head is %ld:%s\n", check.first, check.last,
           check.last, check.last_hash.text);
    return 0;
}

static const struct verb verbs[] = {
    {"audit", "search",
     "[--session ID] [--tenant NAME] [--destination HOST] [--kind KIND] [--since TIME]",
     "List records, oldest first. --json shows all of each.",
     .options = "session tenant destination kind since", .run = search},
    {"audit", "verify", "[--head NUMBER:HASH]",
     "Follow the hash chain, and exit with 1 if it is broken or lacks that earlier head.",
     .options = "head", .run = verify},
    {0},
};

int command_audit(int argc, char **argv) {
    return verbs_run(verbs, argc, argv);
}
