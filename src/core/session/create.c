#include "core/session/create.h"

#include "core/image/artifacts.h"
#include "core/image/images.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/host_class.h"
#include "core/sandbox/workspace.h"
#include "core/session/pool.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/start_queue.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "services/storage/stored.h"

/* A pool member may have died unnoticed, and is then passed over. */
#define DEAD_MEMBERS_MAX 3

/* The steps follow each other from the bottom of this file to its top. */
struct creation {
    struct session_plan plan;
    struct resources resources;
    struct turn turn;
    uint64_t began;
    unsigned dead_members, steps_to_assign;
    struct sandbox *sandbox;
    int slot;
    struct usage usage;
    struct session *session;
    const char *stage;
    bool is_refused;
    struct failure failure;
    creation_callback *callback;
    void *userdata;
};

static const char *const path_names[] = {
    [START_COLD] = "cold", [START_RESTORE] = "restore", [START_POOL] = "pool"};

void session_plan_free(struct session_plan *plan) {
    json_decref(plan->settings);
    json_decref(plan->assignment);
    json_decref(plan->secrets);
    json_decref(plan->network);
}

static void finish(struct creation *creation, enum creation_outcome outcome,
                   const struct failure *failure) {
    bool is_handed_over = outcome == CREATED && creation->plan.is_one_of_many;
    if (creation->session && creation->session->birth.session && !is_handed_over)
        errand_end(&creation->session->birth);
    creation->callback(creation->userdata, &(struct creation_result){outcome, creation->session,
                                                                     creation->stage, failure});
    session_unref(creation->session);
    artifacts_release_for(creation->plan.settings);
    session_plan_free(&creation->plan);
    free(creation);
}

static struct session *make_session(struct creation *creation) {
    json_t *settings = creation->plan.settings;
    json_object_update_new(settings,
                           json_pack("{s:s, s:s, s:{s:s}}", "host", isolation_settings()->host,
                                     "isolation", isolation_name(), "start", "path",
                                     path_names[creation->sandbox->path]));
    json_object_del(settings, "moves");
    struct session *session = session_new(creation->sandbox->id, json_incref(settings));
    session->needs = json_incref(creation->plan.needs) ?: host_class_needed();
    session->created = wall_now();
    session->expires = session->created + json_get_duration(settings, "timeout_s");
    session->usage = creation->usage;
    session->cpu_before = creation->usage.cpu_time;
    session->network.secrets = json_incref(creation->plan.secrets);
    network_load(session, creation->plan.network);
    session->largest_output_limit = creation->plan.shape.capture ? UINT64_MAX : 0;
    session->end_needs_record = false;
    creation->slot = creation->sandbox->slot;
    return creation->session = session;
}

static void note_duration(struct creation *creation) {
    const uint64_t hundredths = (monotonic_now() - creation->began) / 10;
    json_object_set_new(json_object_get(creation->session->settings, "start"), "ms",
                        json_real((double)hundredths / 100));
}

static struct transaction *begin_record(struct creation *creation) {
    note_duration(creation);
    struct transaction *transaction = transaction_new();
    record_creation(creation->session, creation->slot, creation->plan.actor, transaction);
    return transaction;
}

static void on_failure_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct creation *creation = userdata;
    finish(creation, CREATE_START_FAILED, &creation->failure);
}

/* The session goes on record as crashed, so that its console can be asked for. */
static void record_failure(struct creation *creation, const char *stage) {
    creation->stage = stage;
    log_error("session %s failed to start: %s: %s", creation->session->id, stage,
              creation->failure.text);
    metric_add(METRIC_START_FAILURES, 1, NO_LABELS);
    struct transaction *transaction = begin_record(creation);
    record_end(creation->session, transaction);
    transaction_commit(transaction, on_failure_recorded, creation);
}

static void fail_start(struct creation *creation) {
    struct session *session = make_session(creation);
    session->state = SESSION_TERMINATED;
    session->reason = END_CRASHED;
    session->ended = wall_now();
    record_failure(creation, creation->sandbox->stage);
    sandbox_destroy(creation->sandbox, DESTROY_KEEP_CONSOLE, NULL, NULL);
}

static void refuse(struct creation *creation) {
    sandbox_destroy(creation->sandbox, 0, NULL, NULL);
    finish(creation, CREATE_REFUSED, &creation->failure);
}

/* If that has failed, so will its first request. */
static void on_thawed(void *creation, const struct failure *failure) {
    finish(creation, CREATED, NULL);
}

/* A session that is not on record is in no audit and could not be adopted, so it does not live. */
static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct creation *creation = userdata;
    const json_t *start = json_object_get(creation->session->settings, "start");
    if (failure) {
        creation->session->end_needs_record = false;
        session_end(creation->session, END_DELETED, NULL);
    } else {
        metric_observe(METRIC_START_SECONDS, monotonic_now() - creation->began, "path=\"%s\"",
                       json_get_string(start, "path"));
    }
    if (!failure && creation->plan.shape.capture)
        session_thaw(creation->session, on_thawed, creation);
    else
        finish(creation, failure ? CREATE_NOT_RECORDED : CREATED, failure);
}

static void on_network(void *userdata, const struct failure *failure) {
    struct creation *creation = userdata;
    struct session *session = creation->session;
    if (failure) {
        creation->failure = *failure;
        session_end(session, END_CRASHED, NULL);
        record_failure(creation, "network");
        return;
    }
    if (creation->plan.is_one_of_many) {
        note_duration(creation);
        finish(creation, CREATED, NULL);
        return;
    }
    struct transaction *transaction = begin_record(creation);
    if (creation->plan.claim) {
        AUTO_JSON json_t *description = session_describe(session);
        idempotency_record(creation->plan.claim, description, transaction);
    }
    session->end_needs_record = true;
    transaction_commit(transaction, on_recorded, creation);
}

static void await_birth(struct errand *errand) {
}

static void activate(struct creation *creation) {
    session_activate(make_session(creation), creation->plan.tenant, creation->sandbox);
    errand_queue(&creation->session->birth, creation->session, await_birth);
    network_apply(creation->session, on_network, creation);
}

static void obtain_sandbox(struct creation *creation);

static void finish_assigning(struct creation *creation) {
    struct sandbox *sandbox = creation->sandbox;
    if (--creation->steps_to_assign > 0)
        return;
    if (!creation->failure.error && sandbox->is_dead)
        fail(&creation->failure, -ESHUTDOWN, "%s", sandbox->last_words);

    int error = creation->failure.error;
    if (error && error != -EINVAL && !creation->is_refused && sandbox->path == START_POOL &&
        ++creation->dead_members <= DEAD_MEMBERS_MAX) {
        log_warning("pool member %s is passed over: %s", sandbox->id, creation->failure.text);
        sandbox_destroy(sandbox, 0, NULL, NULL);
        obtain_sandbox(creation);
        return;
    }
    /* A live session holds its own place. */
    admission_release(creation->plan.tenant, &creation->resources);
    if (!error) {
        activate(creation);
    } else if (creation->is_refused || sandbox->death_error) {
        creation->failure.error = sandbox->death_error ?: error;
        refuse(creation);
    } else if (error == -EINVAL) {
        sandbox_destroy(sandbox, 0, NULL, NULL);
        finish(creation, CREATE_INVALID, &creation->failure);
    } else {
        fail_start(creation);
    }
}

static void on_assigned(void *userdata, json_t *reply, const struct failure *failure) {
    struct creation *creation = userdata;
    if (failure)
        creation->failure = *failure;
    finish_assigning(creation);
}

static void on_measured(void *userdata, const struct usage *usage) {
    struct creation *creation = userdata;
    creation->usage = *usage;
    finish_assigning(creation);
}

/* The clock is set again here: the repair's time was read before a boot that may have been long,
 * and a pool member drifts while it waits. What it has used so far is not the tenant's. */
static void on_volumes_attached(void *userdata, struct sandbox *sandbox,
                                const struct failure *failure) {
    struct creation *creation = userdata;
    if (failure) {
        on_assigned(creation, NULL, failure);
        return;
    }
    json_t *request = json_pack("{s:s, s:I}", "op", "assign", "time_us", (json_int_t)wall_now());
    json_object_update(request, creation->plan.assignment);
    agent_ask(sandbox, request, 0, on_assigned, creation);
    creation->steps_to_assign++;
    sandbox_measure(sandbox, on_measured, creation);
}

static void on_unpacked(void *userdata, const struct failure *failure) {
    struct creation *creation = userdata;
    creation->is_refused = failure && (failure->error == -ENOSPC || failure->error == -EBUSY);
    if (failure)
        on_assigned(creation, NULL, failure);
    else
        sandbox_attach_volumes(creation->sandbox,
                               json_object_get(creation->plan.assignment, "volumes"),
                               on_volumes_attached, creation);
}

static void on_disk_limited(void *userdata, struct sandbox *sandbox,
                            const struct failure *failure) {
    struct creation *creation = userdata;
    const struct stored *source = creation->plan.source;
    if (!failure && source && source->archive >= 0)
        workspace_unpack(sandbox, source->archive, on_unpacked, creation);
    else
        on_unpacked(creation, failure);
}

static void assign(struct creation *creation, struct sandbox *sandbox) {
    creation->sandbox = sandbox;
    creation->failure.error = 0;
    creation->steps_to_assign = 1;
    sandbox->stage = "assign";
    sandbox_limit_disk(sandbox, &creation->plan.disk_rate, on_disk_limited, creation);
}

static void on_started(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    struct creation *creation = userdata;
    turn_end(&creation->turn);
    if (!failure) {
        assign(creation, sandbox);
        return;
    }
    admission_release(creation->plan.tenant, &creation->resources);
    creation->sandbox = sandbox;
    creation->failure = *failure;
    creation->failure.error = sandbox->death_error ?: failure->error;
    (sandbox->death_error ? refuse : fail_start)(creation);
}

/* The pool may have filled during the wait. */
static void on_turn(struct turn *turn) {
    struct creation *creation = CONTAINER_OF(turn, struct creation, turn);
    struct sandbox *member = pool_claim(&creation->plan.shape);
    if (member)
        on_started(creation, member, NULL);
    else
        pool_start_sandbox(&creation->plan.shape, on_started, creation);
}

static void obtain_sandbox(struct creation *creation) {
    struct sandbox *member = pool_claim(&creation->plan.shape);
    pools_make_room();
    creation->turn = (struct turn){.tenant = creation->plan.tenant, .begin = on_turn};
    if (member)
        assign(creation, member);
    else
        turn_wait(&creation->turn);
}

static void on_fetched(void *userdata, const struct failure *failure) {
    struct creation *creation = userdata;
    if (failure) {
        admission_release(creation->plan.tenant, &creation->resources);
        finish(creation, CREATE_REFUSED, failure);
        return;
    }
    creation->plan.shape.capture = creation->plan.source->capture;
    obtain_sandbox(creation);
}

static struct resources needs_of(const struct shape *shape) {
    return resources_of(shape->vcpus, shape->memory_bytes, shape->disk_bytes);
}

static void on_admitted(void *userdata, const struct failure *failure) {
    struct creation *creation = userdata;
    const struct session_plan *plan = &creation->plan;
    if (failure) {
        finish(creation, failure->error == -EDQUOT ? CREATE_OVER_QUOTA : CREATE_NO_CAPACITY,
               failure);
        return;
    }
    admission_take(plan->tenant, &creation->resources);
    pool_note_arrival(&plan->shape);
    if (plan->source)
        stored_fetch(plan->source, true, on_fetched, creation);
    else
        obtain_sandbox(creation);
}

void session_create(const struct session_plan *plan, creation_callback *callback, void *userdata) {
    struct creation *creation = NEW(struct creation);
    *creation = (struct creation){.plan = *plan,
                                  .resources = needs_of(&plan->shape),
                                  .began = monotonic_now(),
                                  .callback = callback,
                                  .userdata = userdata};
    artifacts_hold_for(plan->settings);
    image_note_use(plan->shape.image);
    admission_ask(plan->tenant, &creation->resources, false, on_admitted, creation);
}

int sessions_check_ready(struct failure *failure) {
    const struct session_settings *settings = session_settings();
    struct shape shape =
        shape_of(image_find(settings->default_image), size_find(settings, settings->default_size));
    struct resources needs = needs_of(&shape);
    if (admission_check(NULL, &needs, failure) < 0)
        return failure->error;
    if (database_is_failing())
        return fail(failure, -EBUSY, "the database cannot be written");
    return pool_is_healthy(&shape)
               ? 0
               : fail(failure, -EBUSY, "no sandbox of the default image has started yet");
}
