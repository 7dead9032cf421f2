#include "core/session/network/blocklist.h"

#include "core/db/audit.h"
#include "lib/address.h"
#include "lib/rules.h"
#include "lib/text.h"

static json_t *entries, *ranges;

json_t *blocklist_ranges(void) {
    return ranges;
}

json_t *blocklist_entries(void) {
    return entries;
}

/* A row without its number stands for a removal. */
static void adopt_rows(json_t *rows) {
    struct range range;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_t *entry = json_object_get(row, "entry");
        json_object_del(entries, json_string_value(entry));
        for (size_t place = json_array_size(ranges); place-- > 0;)
            if (json_equal(json_array_get(ranges, place), entry))
                json_array_remove(ranges, place);
        if (json_object_set(entries, json_string_value(entry), json_object_get(row, "number")) ==
                0 &&
            range_parse(json_string_value(entry), &range))
            json_array_append(ranges, entry);
    }
}

int blocklist_load(struct failure *failure) {
    entries = json_object();
    ranges = json_array();
    AUTO_JSON json_t *rows =
        database_query_now("SELECT * FROM blocked ORDER BY number", NULL, failure);
    adopt_rows(rows);
    return rows ? 0 : failure->error;
}

json_t *blocklist_parse(const char *written) {
    struct range range;
    if (range_parse(written, &range))
        return json_string(range_format(&range).text);
    struct failure unused;
    char host[HOST_CHARS_MAX + 1];
    AUTO_JSON json_t *list = json_pack("[s]", written), *rules = host_rules_parse(list, &unused);
    host_rule_split(json_string_value(json_array_get(rules, 0)) ?: "*", host);
    bool is_bad_range = range_parse(host, &range) && !strstr(written, "://");
    return equal(host, "*") || is_bad_range ? NULL : json_string(after_prefix(host, "*.") ?: host);
}

bool blocklist_has_room(const char *entry) {
    struct range range;
    return json_object_size(entries) < BLOCKED_MAX &&
           (!range_parse(entry, &range) || json_array_size(ranges) < BLOCKED_RANGES_MAX);
}

bool blocklist_blocks(const char *host) {
    struct address address;
    struct range range;
    for (size_t i = 0; i < json_array_size(ranges) && address_parse(host, &address); i++)
        if (range_parse(json_string_value(json_array_get(ranges, i)), &range) &&
            range_has(&range, &address))
            return true;
    return domain_find(entries, host) != NULL;
}

void blocklist_set(const char *entry, bool is_blocked, const char *actor, query_callback *callback,
                   void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    transaction_add_watched(transaction,
                            is_blocked
                                ? "INSERT OR IGNORE INTO blocked (entry) VALUES (?) RETURNING *"
                                : "DELETE FROM blocked WHERE entry = ? RETURNING entry",
                            json_pack("[s]", entry), adopt_rows);
    audit_add(transaction,
              (struct audit_entry){is_blocked ? "host.blocked" : "host.unblocked", actor,
                                   .details = json_pack("{s:s}", "entry", entry)});
    transaction_commit(transaction, callback, userdata);
}
