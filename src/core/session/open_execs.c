#include "core/session/open_execs.h"

#include <stdlib.h>

#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/metrics.h"
#include "lib/text.h"

#define RETRY_PERIOD (2 * SECOND)
/* Past an exec's timeout, the agent has this many times answer_timeout_s to report its exit. */
#define GRACE_ANSWERS 2
/* A question lists every watched exec, so the next one waits this long for each. */
#define REST_PER_EXEC_US 50

struct open_exec {
    struct link link;
    struct open_execs *open_execs;
    char *id, *actor, *signature;
    uint64_t started;  /* wall clock */
    uint64_t deadline; /* monotonic; UINT64_MAX: none */
    json_t *outcome;   /* once it is known */
    bool is_followed, is_watched;
    bool is_being_written;
    query_callback *callback;
    void *userdata;
};

static struct session *session_of(const struct open_execs *open_execs) {
    return CONTAINER_OF(open_execs, struct session, open_execs);
}

static struct open_exec *find(const struct open_execs *open_execs, const char *id) {
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link)
        if (equal(exec->id, id) && !exec->outcome)
            return exec;
    return NULL;
}

static struct open_exec *add(struct open_execs *open_execs, const struct exec_opening *opening,
                             uint64_t started) {
    struct open_exec *exec = NEW(struct open_exec);
    *exec = (struct open_exec){
        .open_execs = open_execs,
        .id = copy_string(opening->id),
        .actor = copy_string(opening->actor),
        .signature = opening->signature ? copy_string(opening->signature) : NULL,
        .started = started,
        .deadline = opening->timeout ? monotonic_now() + opening->timeout : UINT64_MAX,
    };
    list_append(&open_execs->execs, &exec->link);
    open_execs->count++;
    return exec;
}

static void drop(struct open_exec *exec) {
    list_remove(&exec->link);
    exec->open_execs->count--;
    free(exec->id);
    free(exec->actor);
    free(exec->signature);
    json_decref(exec->outcome);
    free(exec);
}

void open_execs_free(struct open_execs *open_execs) {
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link)
        drop(exec);
}

/* A deadline that passed while no daemon ran counts as now, so that the agent gets its say. */
void open_execs_load(struct open_execs *open_execs, const json_t *rows, uint64_t now) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct exec_opening opening = {0};
        json_int_t started, deadline;
        json_t *signature;
        if (json_unpack(json_array_get(rows, i), "[ssIIo]", &opening.id, &opening.actor, &started,
                        &deadline, &signature) < 0)
            continue;
        opening.signature = json_string_value(signature);
        opening.timeout = deadline ? MAX(deadline - (json_int_t)now, 1) : 0;
        add(open_execs, &opening, started);
    }
}

const char *open_execs_signature(const struct open_execs *open_execs) {
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link)
        if (exec->signature && !exec->outcome)
            return exec->signature;
    return NULL;
}

static void on_review_timer(struct timer *timer) {
    open_execs_review(CONTAINER_OF(timer, struct open_execs, timer));
}

static void review_after(struct open_execs *open_execs, uint64_t delay) {
    if (session_is_live(session_of(open_execs)))
        timer_start(&open_execs->timer, delay, on_review_timer);
}

static void add_exit(const struct open_exec *exec, json_t *outcome,
                     struct transaction *transaction) {
    const struct session *session = session_of(exec->open_execs);
    json_t *details = json_pack("{s:s, s:n}", "exec_id", exec->id, "exit_code");
    json_object_update(details, outcome);
    audit_add(transaction, session_entry(session, "exec.exited", exec->actor, details));
    transaction_add(transaction, "DELETE FROM open_execs WHERE session = ? AND id = ?",
                    json_pack("[s, s]", session->id, exec->id));
}

/* An exec is dropped if its start could not be written, or once its exit has been. */
static void on_written(void *userdata, json_t *rows, const struct failure *failure) {
    struct open_exec *exec = userdata;
    struct open_execs *open_execs = exec->open_execs;
    query_callback *callback = exec->outcome ? NULL : exec->callback;
    void *caller = exec->userdata;
    exec->is_being_written = false;
    if (exec->outcome ? !failure : failure != NULL)
        drop(exec);
    else if (failure)
        review_after(open_execs, RETRY_PERIOD);
    else if (exec->deadline != UINT64_MAX)
        open_execs_review(open_execs);
    if (callback)
        callback(caller, rows, failure);
    session_unref(session_of(open_execs));
}

static void commit(struct open_exec *exec, struct transaction *transaction) {
    exec->is_being_written = true;
    session_ref(session_of(exec->open_execs));
    transaction_commit(transaction, on_written, exec);
}

static void write_exit(struct open_exec *exec) {
    struct transaction *transaction = transaction_new();
    add_exit(exec, exec->outcome, transaction);
    commit(exec, transaction);
}

void open_execs_add(struct open_execs *open_execs, const struct exec_opening *opening,
                    query_callback *callback, void *userdata) {
    /* A repeat of one that was refused, or whose key was not stored before the last daemon died. */
    struct open_exec *first = find(open_execs, opening->id);
    if (first) {
        first->is_followed = true;
        first->is_watched = false;
        if (opening->timeout)
            first->deadline = monotonic_now() + opening->timeout;
        json_decref(opening->details);
        callback(userdata, NULL, NULL);
        return;
    }
    const struct session *session = session_of(open_execs);
    struct open_exec *exec = add(open_execs, opening, wall_now());
    exec->is_followed = true;
    exec->callback = callback;
    exec->userdata = userdata;

    struct transaction *transaction = transaction_new();
    json_object_set_new(opening->details, "exec_id", json_string(exec->id));
    audit_add(transaction, session_entry(session, "exec.started", exec->actor, opening->details));
    transaction_add(transaction, "INSERT OR REPLACE INTO open_execs VALUES (?, ?, ?, ?, ?, ?)",
                    json_pack("[s, s, s, I, I, s?]", session->id, exec->id, exec->actor,
                              (json_int_t)exec->started,
                              (json_int_t)(opening->timeout ? exec->started + opening->timeout : 0),
                              exec->signature));
    commit(exec, transaction);
}

static json_t *outcome_of(const json_t *exit) {
    if (!exit || json_get_bool(exit, "not_run"))
        return json_pack("{s:b}", "not_run", true);
    return json_pack("{s:I, s:b, s:b, s:I, s:I}", "exit_code",
                     (json_int_t)(json_get_integer(exit, "exit_code") & UINT8_MAX), "timed_out",
                     json_get_bool(exit, "timed_out"), "oom_killed",
                     json_get_bool(exit, "oom_killed"), "duration_ms",
                     (json_int_t)json_get_integer(exit, "duration_ms"), "cpu_ms",
                     (json_int_t)json_get_integer(exit, "cpu_ms"));
}

static void close_exec(struct open_exec *exec, const json_t *exit) {
    if (!exec || exec->outcome || exec->is_being_written ||
        !session_is_live(session_of(exec->open_execs)))
        return;
    exec->outcome = outcome_of(exit);
    if (exit)
        metric_observe(METRIC_EXEC_SECONDS, MAX(wall_now(), exec->started) - exec->started,
                       NO_LABELS);
    session_of(exec->open_execs)->suspicion.has_news = true;
    write_exit(exec);
}

void open_execs_close(struct open_execs *open_execs, const char *id, const json_t *exit) {
    close_exec(find(open_execs, id), exit);
}

void open_execs_unfollow(struct open_execs *open_execs, const char *id) {
    struct open_exec *exec = find(open_execs, id);
    if (!exec || !exec->is_followed)
        return;
    exec->is_followed = false;
    review_after(open_execs, 0);
}

/* An answer that settles nothing is asked for again only after a rest. */
static bool on_frame(void *userdata, const struct frame *frame) {
    struct open_execs *open_execs = userdata;
    AUTO_JSON json_t *reply = frame->kind == FRAME_REPLY ? frame_json(frame) : NULL;
    if (!reply)
        return frame->kind == FRAME_HEARTBEAT;
    agent_call_close(&open_execs->call);

    size_t left = 0;
    const json_t *exits = json_object_get(reply, "exits");
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link) {
        const json_t *exit = exec->is_watched ? json_object_get(exits, exec->id) : NULL;
        if (exit)
            close_exec(exec, json_is_object(exit) ? exit : NULL);
        left += exec->is_watched && !exec->outcome;
    }
    review_after(open_execs, left < open_execs->asked ? 0 : RETRY_PERIOD);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct open_execs *open_execs = userdata;
    open_execs->call = NULL;
    review_after(open_execs, RETRY_PERIOD);
}

static void watch(struct open_execs *open_execs) {
    static const struct agent_handler handler = {on_frame, on_failed, .is_own = true};
    json_t *ids = json_array();
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link)
        if (exec->is_watched && !exec->outcome)
            json_array_append_new(ids, json_string(exec->id));
    agent_call_close(&open_execs->call);
    open_execs->asked = json_array_size(ids);
    open_execs->rests_until = monotonic_now() + open_execs->asked * REST_PER_EXEC_US;
    open_execs->call =
        agent_call_open(session_of(open_execs)->sandbox,
                        json_pack("{s:s, s:o}", "op", "exits", "ids", ids), &handler, open_execs);
}

/* One that is overdue is watched even while it is followed, since a slow reader sees its exit late.
 */
void open_execs_review(struct open_execs *open_execs) {
    uint64_t now = monotonic_now(), next = UINT64_MAX;
    uint64_t grace = GRACE_ANSWERS * isolation_settings()->answer_timeout_s * SECOND;
    bool must_ask = false;
    if (!session_is_live(session_of(open_execs)) || open_execs->stopped_since)
        return;
    /* A guest that waits for its memory cannot keep to a deadline. */
    const struct sandbox *sandbox = session_of(open_execs)->sandbox;
    uint64_t excused = !sandbox ? 0 : sandbox->starved_since ? now : sandbox->fed_at;
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link) {
        if (exec->outcome && !exec->is_being_written)
            write_exit(exec);
        if (exec->is_being_written)
            continue;
        bool is_overdue = now >= exec->deadline;
        if (is_overdue && now - MAX(exec->deadline, excused) >= grace) {
            session_end_for_quota(session_of(open_execs),
                                  "the guest did not end an exec at its timeout");
            return;
        }
        next = MIN(next, is_overdue ? MAX(exec->deadline, excused) + grace : exec->deadline);
        if (is_overdue || !exec->is_followed) {
            must_ask |= !exec->is_watched || !open_execs->call;
            exec->is_watched = true;
        }
    }
    if (must_ask && now < open_execs->rests_until) {
        agent_call_close(&open_execs->call);
        next = MIN(next, open_execs->rests_until);
    } else if (must_ask) {
        watch(open_execs);
    }
    if (next == UINT64_MAX)
        timer_stop(&open_execs->timer);
    else
        review_after(open_execs, next - now);
}

void open_execs_stop_clock(struct open_execs *open_execs, uint64_t since_wall) {
    if (open_execs->stopped_since)
        return;
    open_execs->stopped_since = monotonic_now();
    open_execs->stopped_since_wall = since_wall;
    agent_call_close(&open_execs->call);
}

void open_execs_start_clock(struct open_execs *open_execs) {
    if (!open_execs->stopped_since)
        return;
    LIST_FOR_EACH (struct open_exec, exec, &open_execs->execs, link)
        exec->deadline +=
            exec->deadline == UINT64_MAX ? 0 : monotonic_now() - open_execs->stopped_since;
    if (open_execs->count > 0)
        database_query("UPDATE open_execs SET deadline = deadline + max(?2, 0) WHERE session = ?1 "
                       "AND deadline > 0",
                       json_pack("[s, I]", session_of(open_execs)->id,
                                 (json_int_t)(wall_now() - open_execs->stopped_since_wall)),
                       NULL, NULL);
    open_execs->stopped_since = 0;
    open_execs_review(open_execs);
}

void open_execs_stop(struct open_execs *open_execs) {

    agent_call_close(&open_execs->call);
    timer_stop(&open_execs->timer);
}

void open_execs_record_ends(const struct session *session, struct transaction *transaction) {
    AUTO_JSON json_t *cut_short =
        json_pack("{s:s}", "terminated", end_reason_names[session->reason]);
    LIST_FOR_EACH (struct open_exec, exec, &session->open_execs.execs, link)
        if (!exec->outcome || !exec->is_being_written)
            add_exit(exec, exec->outcome ?: cut_short, transaction);
}
