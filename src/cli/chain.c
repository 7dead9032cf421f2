#include "cli/chain.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/audit_chain.h"

static int check_link(const char *previous_hash, json_t *record, struct failure *failure) {
    AUTO_JSON json_t *hashed = json_copy(record);
    json_object_del(hashed, "number");
    json_object_del(hashed, "hash");
    AUTO_FREE char *text = json_to_sorted_string(hashed);
    return equal(audit_hash(previous_hash, text ?: "").text, json_get_string(record, "hash"))
               ? 0
               : fail(failure, -EBADMSG, "record %ld has been changed",
                      json_get_integer(record, "number"));
}

int chain_check_add(struct chain_check *check, json_t *record, struct failure *failure) {
    int64_t number = json_get_integer(record, "number");
    const char *hash = json_get_string(record, "hash") ?: "";
    if (check->last > 0 && number != check->last + 1)
        return fail(failure, -EBADMSG, "records are missing between %ld and %ld", check->last,
                    number);
    if (check->last == 0 && number > 1)
        check->unanchored = json_incref(record);
    else if (check_link(check->last_hash.text, record, failure) < 0)
        return failure->error;
    if (number == check->known && !equal(hash, check->known_hash))
        return fail(failure, -EBADMSG, "record %ld has another hash than it had", number);

    check->first = check->first ?: number;
    check->last = number;
    snprintf(check->last_hash.text, sizeof check->last_hash.text, "%s", hash);
    if (!check->unanchored || !equal(json_get_string(record, "kind"), AUDIT_PRUNED) ||
        json_get_integer(record, "through") != check->first - 1)
        return 0;
    AUTO_JSON json_t *oldest = check->unanchored;
    check->unanchored = NULL;
    return check_link(json_get_string(record, "through_hash") ?: "", oldest, failure);
}

int chain_check_end(struct chain_check *check, struct failure *failure) {
    AUTO_JSON json_t *oldest = check->unanchored;
    if (oldest)
        return fail(failure, -EBADMSG,
                    "the records before %ld are missing, and retention did not take them",
                    check->first);
    if (check->last < MAX(check->known, 1))
        return fail(failure, -EBADMSG, "the records after %ld are missing", check->last);
    return check->known && check->known < check->first
               ? fail(failure, -EINVAL, "retention has taken record %ld; name a later one",
                      check->known)
               : 0;
}
