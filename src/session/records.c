#include "session/records.h"

#include <fcntl.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define RETENTION (7 * DAY)

struct lookup {
    session_callback *callback;
    void *userdata;
};

static char host_boot[64];
static void (*on_recovered)(const struct failure *failure);

/* A terminating session is stored as terminated: it can become nothing else. */
static json_t *state_columns(const struct session *session) {
    if (session_is_live(session))
        return json_pack("[s, s, n, n]", session->id, session_state_names[session->state]);
    return json_pack("[s, s, s, I]", session->id, session_state_names[SESSION_TERMINATED],
                     end_reason_names[session->reason], (json_int_t)session->ended);
}

void record_insert(const struct session *session, int slot, query_callback *callback,
                   void *userdata) {
    json_t *columns = state_columns(session);
    AUTO_JSON json_t *rest = json_pack(
        "[s, O, i, s, I, I]", json_get_string(session->settings, "tenant"), session->settings, slot,
        host_boot, (json_int_t)session->created, (json_int_t)session->expires);
    json_array_extend(columns, rest);
    database_query(
        "INSERT INTO sessions"
        " (id, state, reason, ended, tenant, settings, slot, host_boot, created, expires)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        columns, callback, userdata);
}

void record_update(const struct session *session, query_callback *callback, void *userdata) {
    database_query("UPDATE sessions SET state = ?2, reason = ?3, ended = ?4 WHERE id = ?1",
                   state_columns(session), callback, userdata);
}

static int index_of(const char *name, const char *const *names, int count, int fallback) {
    for (int i = 0; i < count; i++)
        if (equal(name, names[i]))
            return i;
    return fallback;
}

struct session *record_to_session(const json_t *row) {
    struct session *session =
        session_new(json_get_string(row, "id"),
                    json_loads(json_get_string(row, "settings"), 0, NULL) ?: json_object());
    session->state = index_of(json_get_string(row, "state"), session_state_names,
                              SESSION_STATE_COUNT, SESSION_TERMINATED);
    session->reason =
        index_of(json_get_string(row, "reason"), end_reason_names, END_REASON_COUNT, END_CRASHED);
    session->created = json_get_integer(row, "created");
    session->expires = json_get_integer(row, "expires");
    session->ended = json_get_integer(row, "ended");
    return session;
}

static void on_found(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct lookup *lookup = userdata;
    const json_t *row = json_array_get(rows, 0);
    struct session *session = row ? record_to_session(row) : NULL;
    lookup->callback(lookup->userdata, session, failure);
    session_unref(session);
}

void record_find_ended(const char *id, session_callback *callback, void *userdata) {
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){callback, userdata};
    database_query("SELECT * FROM sessions WHERE id = ? AND ended > ?",
                   json_pack("[s, I]", id, (json_int_t)(wall_now() - RETENTION)), on_found, lookup);
}

#define LIST_SQL(condition)                                                           \
    "SELECT * FROM sessions WHERE " condition " AND number > ?2 AND NOT EXISTS ("     \
    "  SELECT 1 FROM json_each(?3) AS wanted WHERE NOT EXISTS ("                      \
    "    SELECT 1 FROM json_each(sessions.settings, '$.labels') AS label"             \
    "    WHERE label.key = wanted.value ->> 0 AND label.value = wanted.value ->> 1))" \
    " AND tenant = coalesce(?5, tenant) ORDER BY number LIMIT ?4"

void records_list(const struct record_filter *filter, query_callback *callback, void *userdata) {
    bool wants_ended = equal(filter->state, session_state_names[SESSION_TERMINATED]);
    database_query(wants_ended ? LIST_SQL("state = ?1")
                               : LIST_SQL("ended IS NULL AND state = coalesce(?1, state)"),
                   json_pack("[s?, I, O, I, s?]", filter->state, (json_int_t)filter->after,
                             filter->labels, (json_int_t)filter->limit, filter->tenant),
                   callback, userdata);
}

static void recover(const json_t *row) {
    struct session *session = record_to_session(row);
    bool same_boot = equal(json_get_string(row, "host_boot"), host_boot);
    struct sandbox *sandbox = same_boot
                                  ? sandbox_adopt(session->id, (int)json_get_integer(row, "slot"),
                                                  json_get_string(session->settings, "isolation"))
                                  : NULL;
    if (sandbox) {
        session->largest_output_limit = UINT64_MAX; /* not known */
        session_activate(session, sandbox);
    } else {
        session->state = SESSION_TERMINATED;
        session->reason = same_boot ? END_CRASHED : END_HOST_LOST;
        session->ended = wall_now();
        record_update(session, NULL, NULL);
    }
    log_info("session %s %s", session->id, sandbox ? "is adopted" : "ended while no daemon ran");
    session_unref(session);
}

static void on_live_records(void *userdata, json_t *rows, const struct failure *failure) {
    for (size_t i = 0; i < json_array_size(rows); i++)
        recover(json_array_get(rows, i));
    if (!failure)
        sandboxes_sweep();
    on_recovered(failure);
}

void records_recover(void (*callback)(const struct failure *failure)) {
    read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", host_boot, sizeof host_boot);
    host_boot[strcspn(host_boot, "\n")] = '\0';
    on_recovered = callback;
    database_query("SELECT * FROM sessions WHERE ended IS NULL", NULL, on_live_records, NULL);
}

void records_forget_old(void) {
    database_query("DELETE FROM sessions WHERE ended <= ?",
                   json_pack("[I]", (json_int_t)(wall_now() - RETENTION)), NULL, NULL);
}
