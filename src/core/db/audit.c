#include "core/db/audit.h"

#include "core/db/journal.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "mayfly/audit_chain.h"

/* Few enough that no other write waits long. */
#define PRUNED_AT_ONCE 2000
/* The hash, and the entries in the indexes. */
#define ROW_OVERHEAD 200

const char *const audit_kinds[] = {"abuse",
                                   "audit.pruned",
                                   "broker.call",
                                   "broker.denied",
                                   "denied",
                                   "egress.allowed",
                                   "egress.denied",
                                   "egress.lost",
                                   "egress.traffic",
                                   "exec.exited",
                                   "exec.started",
                                   "file.change",
                                   "file.delete",
                                   "file.download",
                                   "file.list",
                                   "file.make_folder",
                                   "file.move",
                                   "file.result",
                                   "file.upload",
                                   "file.watch",
                                   "host.blocked",
                                   "host.forgotten",
                                   "host.reloaded",
                                   "host.switched",
                                   "host.unblocked",
                                   "image.deleted",
                                   "image.failed",
                                   "image.imported",
                                   "image.importing",
                                   "image.published",
                                   "image.tagged",
                                   "image.waived",
                                   "image.withdrawn",
                                   "port.opened",
                                   "preview.visited",
                                   "secret.deleted",
                                   "secret.put",
                                   "secret.used",
                                   "session.arrived",
                                   "session.changed",
                                   "session.created",
                                   "session.ended",
                                   "session.forked",
                                   "session.left",
                                   "session.paused",
                                   "session.resumed",
                                   "session.restarted",
                                   "session.stored",
                                   "signed_in",
                                   "snapshot.created",
                                   "snapshot.deleted",
                                   "tenant.changed",
                                   "tenant.created",
                                   "tenant.deleted",
                                   "tenant.key_deleted",
                                   "tenant.unflagged",
                                   "token.created",
                                   "token.revoked",
                                   "volume.committed",
                                   "volume.deleted",
                                   "volume.put",
                                   "volume.released",
                                   "webhook.deleted",
                                   "webhook.dropped",
                                   "webhook.failed",
                                   "webhook.put",
                                   NULL};

static const struct audit_settings *settings;
static void (*charge_tenant)(const char *tenant, size_t bytes);
static void (*on_lifecycle)(const char *tenant);
static bool is_pruning;

int audit_start(const struct audit_settings *given,
                void (*charge)(const char *tenant, size_t bytes), struct failure *failure) {
    settings = given;
    charge_tenant = charge;
    return journal_start(failure);
}

json_t *audit_describe(const json_t *row) {
    /* One that was tampered with is shown too, for the verifier to find. */
    AUTO_JSON json_t *record = json_get_parsed(row, "record");
    json_t *item = json_pack("{s:O}", "number", json_object_get(row, "number"));
    json_object_update_missing(item, record);
    json_object_set(item, "hash", json_object_get(row, "hash"));
    return item;
}

static void on_committed(json_t *rows) {
    metric_add(METRIC_AUDIT_RECORDS, 1, NO_LABELS);
    if (settings->journal)
        journal_send(audit_describe(json_array_get(rows, 0)));
}

void audit_watch_lifecycle(void (*note)(const char *tenant)) {
    on_lifecycle = note;
}

static void on_lifecycle_committed(json_t *rows) {
    on_committed(rows);
    on_lifecycle(json_get_string(json_array_get(rows, 0), "tenant"));
}

#define INSERT_SQL                                                                        \
    "INSERT INTO audit (record, hash)"                                                    \
    " VALUES (?1, audit_hash((SELECT hash FROM audit ORDER BY number DESC LIMIT 1), ?1))" \
    " RETURNING number, record, hash"

void audit_add(struct transaction *transaction, struct audit_entry entry) {
    AUTO_JSON json_t *record = json_pack(
        "{s:s, s:s, s:s, s:s?, s:s?}", "time", format_exact_time(wall_now()).text, "kind",
        entry.kind, "actor", entry.actor, "tenant", entry.tenant, "session", entry.session);
    json_object_update_missing(record, entry.details);
    json_decref(entry.details);
    AUTO_FREE char *text = json_to_sorted_string(record);
    if (entry.tenant)
        charge_tenant(entry.tenant, strlen(text) + ROW_OVERHEAD);
    bool is_watched = on_lifecycle && after_prefix(entry.kind, LIFECYCLE_PREFIX);
    transaction_add_watched(transaction, is_watched ? INSERT_SQL ", tenant" : INSERT_SQL,
                            json_pack("[s]", text),
                            is_watched ? on_lifecycle_committed : on_committed);
}

void audit_record(struct audit_entry entry, query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new();
    audit_add(transaction, entry);
    transaction_commit(transaction, callback, userdata);
}

/* The most telling filter picks the index, and the others sift what it gives. */
#define SELECT_SQL(columns, source, start, order)                                      \
    "SELECT number, " columns " FROM audit " source " number > " start                 \
    " AND (?2 IS NULL OR session = ?2) AND (?3 IS NULL OR host = ?3)"                  \
    " AND (?4 IS NULL OR tenant = ?4) AND (?5 IS NULL OR time >= ?5)"                  \
    " AND (?6 IS NULL OR kind = ?6) AND (?7 IS NULL OR record ->> 'destination' = ?7)" \
    " AND number < ?9 ORDER BY number " order " LIMIT ?8"
#define LIFECYCLE_COLUMNS "iif(kind GLOB '" LIFECYCLE_PREFIX "*', record, NULL) AS record"
#define SEARCH_SQL(source, start)                                                 \
    (filter->is_for_lifecycle ? SELECT_SQL(LIFECYCLE_COLUMNS, source, start, "")  \
     : filter->before         ? SELECT_SQL("record, hash", source, start, "DESC") \
                              : SELECT_SQL("record, hash", source, start, ""))
#define START_OF_PERIOD                                               \
    "iif(?5 IS NULL, ?1, max(?1, (SELECT min(+number) - 1 FROM audit" \
    " INDEXED BY audit_by_time WHERE time >= ?5)))"

const char *audit_search_sql(const struct audit_filter *filter) {
    if (filter->session)
        return SEARCH_SQL("INDEXED BY audit_by_session WHERE session = ?2 AND", "?1");
    if (filter->host)
        return SEARCH_SQL("INDEXED BY audit_by_host WHERE host = ?3 AND", START_OF_PERIOD);
    if (filter->tenant)
        return SEARCH_SQL("INDEXED BY audit_by_tenant WHERE tenant = ?4 AND", START_OF_PERIOD);
    return SEARCH_SQL("NOT INDEXED WHERE", START_OF_PERIOD);
}

void audit_search(const struct audit_filter *filter, query_callback *callback, void *userdata) {
    struct timestamp since = format_exact_time(filter->since);
    database_search(filter->tenant, audit_search_sql(filter),
                    json_pack("[I, s?, s?, s?, s?, s?, s?, I, I]", (json_int_t)filter->after,
                              filter->session, filter->host, filter->tenant,
                              filter->since ? since.text : NULL, filter->kind, filter->destination,
                              (json_int_t)filter->limit, (json_int_t)filter->before ?: INT64_MAX),
                    callback, userdata);
}

static void on_pruned(void *count, json_t *rows, const struct failure *failure) {
    is_pruning = false;
    if (failure)
        log_error("cannot prune the audit: %s", failure->text);
    else if (*(const int64_t *)count == PRUNED_AT_ONCE)
        audit_prune();
}

/* The record of the pruning carries the chain over the gap. */
static void on_last_expired(void *unused, json_t *rows, const struct failure *failure) {
    static int64_t count;
    const json_t *last = json_array_get(rows, 0);
    count = json_get_integer(last, "count");
    if (count == 0) {
        on_pruned(&count, NULL, failure);
        return;
    }
    json_t *through = json_object_get(last, "number");
    struct transaction *transaction = transaction_new();
    audit_add(
        transaction,
        (struct audit_entry){AUDIT_PRUNED, ACTOR_SYSTEM,
                             .details = json_pack("{s:O, s:O}", "through", through, "through_hash",
                                                  json_object_get(last, "hash"))});
    transaction_add(transaction, "DELETE FROM audit WHERE number <= ?", json_pack("[O]", through));
    transaction_commit(transaction, on_pruned, &count);
}

void audit_prune(void) {
    uint64_t retention = (uint64_t)(settings->retention_days * DAY), now = cautious_now();
    if (is_pruning || retention == 0 || retention > now)
        return;
    is_pruning = true;
    /* A clock that was set back can leave an old record behind a young one. Both then stay. */
    database_search(NULL,
                    "WITH oldest AS (SELECT number, hash, time FROM audit ORDER BY number LIMIT ?2)"
                    " SELECT max(number) AS number, hash, count(*) AS count FROM oldest WHERE"
                    " number < coalesce((SELECT min(number) FROM oldest WHERE time >= ?1), 1e19)",
                    json_pack("[s, i]", format_exact_time(now - retention).text, PRUNED_AT_ONCE),
                    on_last_expired, NULL);
}
