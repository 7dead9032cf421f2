#include "session/create.h"

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "isolation/agent_call.h"
#include "session/pool.h"
#include "session/records.h"

/* A pool member may have died unnoticed, and is then passed over. */
#define DEAD_MEMBERS_MAX 3

struct creation {
    struct session_plan plan;
    uint64_t began;
    unsigned dead_members;
    struct sandbox *sandbox;
    struct session *session;
    const char *stage;
    struct failure failure;
    creation_callback *callback;
    void *userdata;
};

static const char *const path_names[] = {
    [START_COLD] = "cold", [START_RESTORE] = "restore", [START_POOL] = "pool"};

static const struct session_settings *settings;
static const char *host_name;
static size_t starting;
static bool stopping;

void sessions_configure(const struct session_settings *given, const char *host) {
    settings = given;
    host_name = host;
}

const struct session_settings *session_settings(void) {
    return settings;
}

const char *sessions_host(void) {
    return host_name;
}

static void finish(struct creation *creation, enum creation_outcome outcome,
                   const struct failure *failure) {
    creation->callback(creation->userdata, &(struct creation_result){outcome, creation->session,
                                                                     creation->stage, failure});
    session_unref(creation->session);
    json_decref(creation->plan.settings);
    json_decref(creation->plan.assignment);
    free(creation);
}

static void make_session(struct creation *creation) {
    const uint64_t hundredths = (monotonic_now() - creation->began) / 10;
    AUTO_JSON json_t *facts = json_pack(
        "{s:s, s:s, s:{s:s, s:f}}", "host", host_name, "isolation", isolation_name(), "start",
        "path", path_names[creation->sandbox->path], "ms", (double)hundredths / 100);
    json_object_update(creation->plan.settings, facts);

    creation->session = session_new(creation->sandbox->id, json_incref(creation->plan.settings));
    creation->session->created = wall_now();
    creation->session->expires = creation->session->created + creation->plan.timeout;
}

static void on_failure_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct creation *creation = userdata;
    finish(creation, CREATE_START_FAILED, &creation->failure);
}

/* The session goes on record as crashed, so that its console can be asked for. */
static void fail_start(struct creation *creation, const struct failure *failure) {
    struct sandbox *sandbox = creation->sandbox;
    starting--;
    creation->failure = *failure;
    creation->stage = sandbox->stage;
    log_error("session %s failed to start: %s: %s", sandbox->id, sandbox->stage, failure->text);

    make_session(creation);
    creation->session->state = SESSION_TERMINATED;
    creation->session->reason = END_CRASHED;
    creation->session->ended = wall_now();
    record_insert(creation->session, sandbox->slot, on_failure_recorded, creation);
    sandbox_destroy(sandbox, DESTROY_KEEP_CONSOLE, NULL, NULL);
}

/* A session that is not on record could not be adopted, so it does not live. */
static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct creation *creation = userdata;
    if (failure)
        session_end(creation->session, END_CRASHED, NULL, NULL);
    finish(creation, failure ? CREATE_NOT_RECORDED : CREATED, failure);
}

static sandbox_callback on_sandbox;

static void on_assigned(void *userdata, json_t *reply, const struct failure *failure) {
    struct creation *creation = userdata;
    struct sandbox *sandbox = creation->sandbox;
    if (!failure) {
        starting--;
        make_session(creation);
        session_activate(creation->session, sandbox);
        record_insert(creation->session, sandbox->slot, on_recorded, creation);
    } else if (failure->error == -EINVAL) {
        starting--;
        sandbox_destroy(sandbox, 0, NULL, NULL);
        finish(creation, CREATE_INVALID, failure);
    } else if (sandbox->path == START_POOL && ++creation->dead_members <= DEAD_MEMBERS_MAX) {
        log_warning("pool member %s is passed over: %s", sandbox->id, failure->text);
        sandbox_destroy(sandbox, 0, NULL, NULL);
        pool_obtain(&creation->plan.shape, on_sandbox, creation);
    } else {
        fail_start(creation, failure);
    }
}

/* The clock is set again here: the repair's time was read before a boot that may have been long,
 * and a pool member drifts while it waits. */
static void on_sandbox(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    struct creation *creation = userdata;
    creation->sandbox = sandbox;
    if (failure) {
        fail_start(creation, failure);
        return;
    }
    json_t *request = json_pack("{s:s, s:I}", "op", "assign", "time_us", (json_int_t)wall_now());
    json_object_update(request, creation->plan.assignment);
    sandbox->stage = "assign";
    agent_ask(sandbox, request, 0, on_assigned, creation);
}

static int check_capacity(struct failure *failure) {
    if (stopping)
        return fail(failure, -EBUSY, "the daemon is stopping");
    if (sessions_live_count() + starting >= settings->max_sessions)
        return fail(failure, -EBUSY, "this host is at its limit of %lu sessions",
                    settings->max_sessions);
    return 0;
}

void session_create(const struct session_plan *plan, creation_callback *callback, void *userdata) {
    struct creation *creation = NEW(struct creation);
    *creation = (struct creation){
        .plan = *plan, .began = monotonic_now(), .callback = callback, .userdata = userdata};
    if (check_capacity(&creation->failure) < 0) {
        finish(creation, CREATE_NO_CAPACITY, &creation->failure);
        return;
    }
    starting++;
    pool_obtain(&creation->plan.shape, on_sandbox, creation);
}

int sessions_check_ready(struct failure *failure) {
    struct shape shape =
        shape_of(image_find(settings->default_image), size_find(settings, settings->default_size));
    if (!pool_is_healthy(&shape))
        return fail(failure, -EBUSY, "no sandbox of the default image has started yet");
    return check_capacity(failure);
}

void sessions_stop_admitting(void) {
    stopping = true;
    pools_stop();
}
