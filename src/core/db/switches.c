#include "core/db/switches.h"

#include "core/db/audit.h"
#include "lib/json.h"
#include "lib/text.h"

static const char *const names[SWITCH_COUNT] = {
    [SWITCH_DRAIN] = "drain", [SWITCH_EGRESS_CUT] = "egress-cut"};
static const char select_all[] = "SELECT name FROM switches";

static bool states[SWITCH_COUNT];

static void adopt(json_t *rows) {
    for (size_t which = 0; which < SWITCH_COUNT; which++) {
        states[which] = false;
        for (size_t i = 0; i < json_array_size(rows); i++)
            states[which] |= equal(json_get_string(json_array_get(rows, i), "name"), names[which]);
    }
}

int switches_load(struct failure *failure) {
    AUTO_JSON json_t *rows = database_query_now(select_all, NULL, failure);
    adopt(rows);
    return rows ? 0 : failure->error;
}

bool switch_is_on(enum host_switch which) {
    return states[which];
}

void switch_set(enum host_switch which, bool on, const char *actor, query_callback *callback,
                void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    transaction_add(transaction,
                    on ? "INSERT OR IGNORE INTO switches VALUES (?)"
                       : "DELETE FROM switches WHERE name = ?",
                    json_pack("[s]", names[which]));
    audit_add(transaction, (struct audit_entry){"host.switched", actor,
                                                .details = json_pack("{s:s, s:b}", "switch",
                                                                     names[which], "on", on)});
    transaction_add_watched(transaction, select_all, NULL, adopt);
    transaction_commit(transaction, callback, userdata);
}
