#include "core/session/records.h"

#include <fcntl.h>
#include <stdio.h>

#include "core/db/sealing.h"
#include "core/session/description.h"
#include "core/session/metering.h"
#include "lib/io.h"
#include "lib/text.h"

#define RETENTION (7 * DAY)

#define WHOLE_ROWS                                                                         \
    "SELECT *, (SELECT json_group_array(json_array(e.id, actor, started, deadline, sign))" \
    " FROM open_execs AS e WHERE session = sessions.id) AS execs FROM sessions"

static char host_boot[64];

static json_t *stored_usage(const struct session *session) {
    const struct usage *usage = &session->usage;
    return json_pack("{s:I, s:I, s:I, s:I, s:O*}", "cpu_us", (json_int_t)usage->cpu_time,
                     "cpu_before_us", (json_int_t)session->cpu_before, "peak_memory_bytes",
                     (json_int_t)usage->peak_memory_bytes, "disk_bytes",
                     (json_int_t)usage->disk_bytes, "destinations",
                     session->network.traffic.destinations);
}

static json_t *sealed_secrets(const struct session *session, const json_t *secrets) {
    return secrets ? seal_secret(secrets, session->id) : json_null();
}

static void load_usage(struct session *session, const json_t *row) {
    AUTO_JSON json_t *stored = json_get_parsed(row, "usage");
    traffic_load(&session->network.traffic, json_object_get(stored, "destinations"));
    session->cpu_before = json_get_integer(stored, "cpu_before_us");
    session->usage =
        (struct usage){.cpu_time = json_get_integer(stored, "cpu_us"),
                       .peak_memory_bytes = json_get_integer(stored, "peak_memory_bytes"),
                       .disk_bytes = json_get_integer(stored, "disk_bytes")};
}

void record_creation(const struct session *session, int slot, const char *actor,
                     struct transaction *transaction) {
    AUTO_JSON json_t *authority = json_pack("{s:s}", "seed", session->network.authority.text);
    transaction_add(transaction,
                    "INSERT INTO sessions (id, state, tenant, settings, slot, host_boot, created,"
                    " expires, usage, secrets, authority, needs, metered_ms)"
                    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    json_pack("[s, s, s, O, i, s, I, I, o, o, o, O?, I]", session->id,
                              session_states[session->state].name, session_tenant_name(session),
                              session->settings, slot, host_boot, (json_int_t)session->created,
                              (json_int_t)session->expires, stored_usage(session),
                              sealed_secrets(session, session->network.secrets),
                              sealed_secrets(session, authority), session->host_class,
                              (json_int_t)(session->metered_at / MILLISECOND)));

    json_t *details = json_object();
    json_copy_members(details, session->settings,
                      "image image_digest volumes size isolation timeout_s limits network secrets "
                      "broker_scopes labels snapshot parent purpose");
    audit_add(transaction, session_entry(session, "session.created", actor, details));
}

/* A terminating session is stored as terminated: it can become nothing else. */
void record_end(const struct session *session, struct transaction *transaction) {
    const char *reason = end_reason_names[session->reason];
    transaction_add(
        transaction,
        "UPDATE sessions SET state = ?2, reason = ?3, ended = ?4, usage = ?5, secrets = NULL,"
        " authority = NULL, cause = ?6 WHERE id = ?1",
        json_pack("[s, s, s, I, o, s?]", session->id, session_states[SESSION_TERMINATED].name,
                  reason, (json_int_t)session->ended, stored_usage(session),
                  session_end_cause(session)));
    json_t *details =
        json_pack("{s:s, s:o}", "reason", reason, "usage", session_describe_usage(session));
    /* Each has its own records. */
    json_object_del(json_object_get(details, "usage"), "destinations");
    json_object_update(details, session->end_details);
    audit_add(transaction, session_entry(session, "session.ended", session->ended_by, details));
}

void record_change(struct session *session, json_t *changes, const json_t *secrets,
                   uint64_t expires, const char *actor, struct transaction *transaction) {
    json_t *settings = json_copy(session->settings);
    json_object_update(settings, changes);
    metering_add(session, transaction);
    transaction_add(transaction,
                    "UPDATE sessions SET settings = ?2, secrets = ?3, expires = ?4 WHERE id = ?1",
                    json_pack("[s, o, o, I]", session->id, settings,
                              sealed_secrets(session, secrets), (json_int_t)expires));
    audit_add(transaction, session_entry(session, "session.changed", actor, json_incref(changes)));
}

void record_pause(struct session *session, enum pauser by, uint64_t expires, const char *actor,
                  const char *cause, struct transaction *transaction) {
    metering_add(session, transaction);
    transaction_add(
        transaction,
        "UPDATE sessions SET state = 'paused', paused = ?2, expires = ?3, paused_by = ?4"
        " WHERE id = ?1",
        json_pack("[s, I, I, s]", session->id, (json_int_t)session->paused_at, (json_int_t)expires,
                  pauser_names[by]));
    audit_add(transaction,
              session_entry(session, "session.paused", actor, json_pack("{s:s*}", "cause", cause)));
}

void record_storing(const struct session *session, const char *name, json_t *settings,
                    struct transaction *transaction) {
    transaction_add(transaction, "UPDATE sessions SET stored_as = ?2, settings = ?3 WHERE id = ?1",
                    json_pack("[s, s, O]", session->id, name, settings));
    audit_add(transaction, session_entry(session, "session.stored", ACTOR_SYSTEM, NULL));
}

void record_resume(const struct session *session, int slot, uint64_t expires, const char *actor,
                   struct transaction *transaction) {
    transaction_add(
        transaction,
        "UPDATE sessions SET state = 'running', stored_as = NULL, slot = ?2, host_boot = ?3,"
        " expires = ?4 WHERE id = ?1",
        json_pack("[s, i, s, I]", session->id, slot, host_boot, (json_int_t)expires));
    audit_add(transaction,
              session_entry(session, "session.resumed", actor,
                            json_pack("{s:s}", "from", *session->stored_as ? "store" : "memory")));
}

void record_state(const struct session *session) {
    database_query("UPDATE sessions SET state = ?2 WHERE id = ?1",
                   json_pack("[s, s]", session->id, session_states[session->state].name), NULL,
                   NULL);
}

void record_usage(struct session *session, struct transaction *transaction) {
    metering_add(session, transaction);
    transaction_add(transaction, "UPDATE sessions SET usage = ?2 WHERE id = ?1",
                    json_pack("[s, o]", session->id, stored_usage(session)));
}

void record_usage_alone(struct session *session) {
    if (!session_is_live(session))
        return;
    struct transaction *transaction = transaction_new();
    record_usage(session, transaction);
    transaction_commit(transaction, NULL, NULL);
}

void records_meter(const json_t *tenants, uint64_t age) {
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->state != SESSION_STARTING && session->sandbox &&
            (!tenants || json_lists(tenants, session->tenant->name)) &&
            (!session->was_metered || monotonic_now() - session->metered_at >= age))
            record_usage_alone(session);
}

void session_note_exec(struct session *session) {
    session->has_run = true;
    if (session->state != SESSION_ASSIGNED)
        return;
    session_move(session, SESSION_RUNNING);
    record_state(session);
}

void session_note_snapshotting(struct session *session, bool is_snapshotting) {
    if (!session_is_live(session) || session_is_paused(session))
        return;
    session->has_run |= session->state == SESSION_RUNNING;
    session_move(session, is_snapshotting    ? SESSION_SNAPSHOTTING
                          : session->has_run ? SESSION_RUNNING
                                             : SESSION_ASSIGNED);
    record_state(session);
}

static int index_of(const char *name, const char *const *names, int count, int fallback) {
    for (int i = 0; i < count; i++)
        if (equal(name, names[i]))
            return i;
    return fallback;
}

struct session *record_to_session(const json_t *row) {
    struct session *session =
        session_new(json_get_string(row, "id"), json_get_parsed(row, "settings") ?: json_object());
    enum session_state state = session_state_named(json_get_string(row, "state") ?: "");
    session->state = state == SESSION_STATE_COUNT ? SESSION_TERMINATED : state;
    session->reason =
        index_of(json_get_string(row, "reason"), end_reason_names, END_REASON_COUNT, END_CRASHED);
    session->host_class = json_get_parsed(row, "needs");
    session->created = json_get_integer(row, "created");
    session->expires = json_get_integer(row, "expires");
    session->ended = json_get_integer(row, "ended");
    session->paused_at = json_get_integer(row, "paused");
    session->paused_by =
        index_of(json_get_string(row, "paused_by"), pauser_names, PAUSER_COUNT, PAUSED_BY_CALLER);
    session->end_details = json_pack("{s:s}", "cause", json_get_string(row, "cause"));
    snprintf(session->stored_as, sizeof session->stored_as, "%s",
             json_get_string(row, "stored_as") ?: "");
    session->residence = *session->stored_as ? RESIDES_IN_STORE : RESIDES_IN_MEMORY;
    session->metered_at = json_get_integer(row, "metered_ms") * MILLISECOND;
    load_usage(session, row);
    return session;
}

void record_find_ended(const char *id, query_callback *callback, void *userdata) {
    database_look_up("SELECT * FROM sessions WHERE id = ? AND ended > ?",
                     json_pack("[s, I]", id, (json_int_t)(wall_now() - RETENTION)), callback,
                     userdata);
}

#define LIST_SQL(condition, order)                                                            \
    "SELECT number, id, state, reason, settings, created, expires, ended, paused, stored_as," \
    " paused_by, cause FROM sessions WHERE " condition " AND NOT EXISTS ("                    \
    "  SELECT 1 FROM json_each(?3) AS wanted WHERE NOT EXISTS ("                              \
    "    SELECT 1 FROM json_each(sessions.settings, '$.labels') AS label"                     \
    "    WHERE label.key = wanted.value ->> 0 AND label.value = wanted.value ->> 1))"         \
    " AND (?5 IS NULL OR (tenant IN (SELECT value FROM json_each(?5))"                        \
    " AND settings ->> 'purpose' IS NULL)) " order " LIMIT ?4"
#define LIST_SQL_FOR(filter, condition)                                                      \
    ((filter)->is_newest_first ? LIST_SQL(condition, "AND number < ?2 ORDER BY number DESC") \
                               : LIST_SQL(condition, "AND number > ?2 ORDER BY number"))

void records_list(const struct record_filter *filter, query_callback *callback, void *userdata) {
    bool wants_ended = equal(filter->state, session_states[SESSION_TERMINATED].name);
    database_search(json_string_value(json_array_get(filter->tenants, 0)),
                    wants_ended
                        ? LIST_SQL_FOR(filter, "state = ?1")
                        : LIST_SQL_FOR(filter, "ended IS NULL AND state = coalesce(?1, state)"),
                    json_pack("[s?, I, O, I, O?]", filter->state, (json_int_t)filter->after,
                              filter->labels, (json_int_t)filter->limit, filter->tenants),
                    callback, userdata);
}

void record_load_secrets(struct session *session, const json_t *row) {
    AUTO_JSON json_t *authority = unseal_secret(json_get_string(row, "authority"), session->id);
    session->network.secrets = unseal_secret(json_get_string(row, "secrets"), session->id);
    network_set_authority(&session->network, json_get_string(authority, "seed"));
}

json_t *records_read_live(struct failure *failure) {
    read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", host_boot, sizeof host_boot);
    host_boot[strcspn(host_boot, "\n")] = '\0';
    return database_query_now(WHOLE_ROWS " WHERE ended IS NULL", NULL, failure);
}

bool record_is_of_this_boot(const json_t *row) {
    return equal(json_get_string(row, "host_boot"), host_boot);
}

static void add_removal(const char *id, struct transaction *transaction) {
    transaction_add(transaction, "DELETE FROM open_execs WHERE session = ?", json_pack("[s]", id));
    transaction_add(transaction, "DELETE FROM sessions WHERE id = ?", json_pack("[s]", id));
}

void record_departure(const struct session *session, struct transaction *transaction) {
    add_removal(session->id, transaction);
    audit_add(transaction, session_entry(session, "session.left", ACTOR_SYSTEM,
                                         json_incref(session->end_details)));
}

int record_export(const struct session *session, json_t **ret_row, struct failure *failure) {
    AUTO_JSON json_t *rows = NULL;
    struct transaction *transaction = transaction_new();
    transaction_add(transaction, WHOLE_ROWS " WHERE id = ?", json_pack("[s]", session->id));
    if (transaction_commit_and_wait(transaction, &rows, failure) < 0)
        return failure->error;
    json_t *row = *ret_row = json_incref(json_array_get(rows, 0));
    json_object_set(row, "secrets", session->network.secrets ?: json_null());
    json_object_set_new(row, "authority",
                        json_pack("{s:s}", "seed", session->network.authority.text));
    return 0;
}

int record_import(json_t *exported, const char *from, int64_t moves, json_t **ret_rows,
                  struct failure *failure) {
    AUTO_SESSION struct session *session = record_to_session(exported);
    const json_t *secrets = json_object_get(exported, "secrets");
    json_object_update_new(
        session->settings,
        json_pack("{s:s, s:I}", "host", isolation_settings()->host, "moves", (json_int_t)moves));
    struct transaction *transaction = transaction_new_durable();
    add_removal(session->id, transaction);
    transaction_add(transaction,
                    "INSERT INTO sessions (id, state, tenant, settings, slot, host_boot, created,"
                    " expires, usage, secrets, authority, paused, stored_as, needs, paused_by)"
                    " VALUES (?, 'paused', ?, ?, -1, '', ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    json_pack("[s, s, O, I, I, o, o, o, I, s, O?, s?]", session->id,
                              session_tenant_name(session), session->settings,
                              (json_int_t)session->created, (json_int_t)session->expires,
                              stored_usage(session),
                              sealed_secrets(session, json_is_object(secrets) ? secrets : NULL),
                              sealed_secrets(session, json_object_get(exported, "authority")),
                              (json_int_t)session->paused_at, session->stored_as,
                              session->host_class, json_get_string(exported, "paused_by")));
    /* The host that it comes from has counted it, and all that it has used. */
    const struct metered_totals totals = metering_totals(session);
    transaction_add(transaction,
                    "UPDATE sessions SET metered_cpu_ms = ?2, metered_egress = ?3,"
                    " metered_download = ?4 WHERE id = ?1",
                    json_pack("[s, I, I, I]", session->id, totals.cpu_ms, totals.egress_bytes,
                              totals.download_bytes));
    transaction_add(transaction,
                    "INSERT INTO open_execs SELECT ?, value ->> 0, value ->> 1, value ->> 2, value "
                    "->> 3, value ->> 4 FROM json_each(?)",
                    json_pack("[s, O]", session->id, json_object_get(exported, "execs")));
    audit_add(transaction, session_entry(session, "session.arrived", ACTOR_SYSTEM,
                                         json_pack("{s:s}", "from", from)));
    transaction_add(transaction, WHOLE_ROWS " WHERE id = ?", json_pack("[s]", session->id));
    return transaction_commit_and_wait(transaction, ret_rows, failure);
}

void records_forget_old(void) {
    database_query("DELETE FROM sessions WHERE ended <= ?",
                   json_pack("[I]", (json_int_t)(cautious_now() - RETENTION)), NULL, NULL);
}
