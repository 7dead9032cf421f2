#include "core/session/create.h"

#include "core/db/idempotency.h"
#include "core/image/artifacts.h"
#include "core/image/images.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/host_class.h"
#include "core/sandbox/isolation.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/warm_up.h"
#include "core/sandbox/workspace.h"
#include "core/session/activation.h"
#include "core/session/description.h"
#include "core/session/network/network.h"
#include "core/session/network/vault_secrets.h"
#include "core/session/pool.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/start_queue.h"
#include "core/session/writers.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/trace.h"

/* A pool member may have died unnoticed, and is then passed over. */
#define DEAD_MEMBERS_MAX 3
/* A volume's first writer is given each of its files. */
#define WRITER_PATIENCE (10 * MINUTE)

static const char *const path_names[] = {
    [START_COLD] = "cold", [START_RESTORE] = "restore", [START_POOL] = "pool"};

/* A sandbox on its way to being a session's. */
struct candidate {
    struct sandbox *sandbox;
    int archive; /* of a workspace snapshot; or -1 */
    struct usage usage;
};

void creation_release(struct creation *creation) {
    operation_end(&creation->operation);
    reservation_release(&creation->reservation);
    session_unref(creation->session);
    stored_release(&creation->plan.source);
    json_decref(creation->plan.settings);
    json_decref(creation->plan.assignment);
    json_decref(creation->plan.secrets);
    json_decref(creation->plan.network);
}

enum creation_outcome admission_outcome(const struct failure *failure) {
    return failure->error == -EDQUOT ? CREATE_OVER_QUOTA : CREATE_NO_CAPACITY;
}

WAITS static int fetch_source(struct stored *source, struct capture **ret_capture, int *ret_archive,
                              struct failure *failure) {
    trace_stage("fetch");
    return stored_is_full(source) ? capture_fetch(source, true, ret_capture, failure)
                                  : stored_fetch_stream(source, PART_ARCHIVE,
                                                        *ret_archive = draft_create(NULL), failure);
}

WAITS static int obtain_sandbox(const struct session_plan *plan, struct sandbox **ret_sandbox,
                                struct failure *failure) {
    *ret_sandbox = pool_claim(&plan->shape);
    pools_make_room();
    if (*ret_sandbox)
        return 0;
    trace_stage("start queue");
    start_queue_enter(plan->tenant);
    /* The pool may have filled during the wait. */
    *ret_sandbox = pool_claim(&plan->shape);
    int result = *ret_sandbox ? 0 : pool_start_sandbox(&plan->shape, ret_sandbox, failure);
    start_queue_leave(plan->tenant);
    return result;
}

/* The clock is set again here: the repair's time was read before a boot that may have been long,
 * and a pool member drifts while it waits. What it has used so far is not the tenant's. */
WAITS static int tell_agent(const struct session_plan *plan, struct candidate *candidate,
                            struct failure *failure) {
    struct future answer = {0};
    struct measurement measurement;
    json_t *request = json_pack("{s:s, s:I}", "op", "assign", "time_us", (json_int_t)wall_now());
    json_object_update(request, plan->assignment);
    agent_ask(candidate->sandbox, request, plan->shape.written_bytes ? WRITER_PATIENCE : 0,
              future_set_json, &answer);
    measurement_start(&measurement, candidate->sandbox);
    int result = future_await(&answer, NULL, failure);
    candidate->usage = measurement_await(&measurement);
    return result
               ?: candidate->sandbox->is_dead
                  ? fail(failure, -ESHUTDOWN, "%s", candidate->sandbox->last_words)
                  : 0;
}

WAITS static enum creation_outcome assign(const struct session_plan *plan,
                                          struct candidate *candidate, struct failure *failure) {
    struct sandbox *sandbox = candidate->sandbox;
    trace_stage(sandbox->stage = "assign");
    int result = sandbox_limit_disk(sandbox, &plan->disk_rate, failure);
    if (result == 0 && candidate->archive >= 0) {
        result = workspace_unpack(sandbox, candidate->archive, failure);
        if (result == -ENOSPC || result == -EBUSY)
            return CREATE_REFUSED;
    }
    if (result == 0 && !plan->shape.capture)
        result = sandbox_run_start_command(sandbox, plan->shape.image, failure);
    sandbox->stage = result ? sandbox->stage : "assign";
    result = result
                 ?: sandbox_attach_volumes(sandbox, json_object_get(plan->assignment, "volumes"),
                                           failure);
    result = result ?: tell_agent(plan, candidate, failure);
    return result == 0 ? CREATED : result == -EINVAL ? CREATE_INVALID : CREATE_START_FAILED;
}

/* The candidate has a sandbox in any case. */
WAITS static enum creation_outcome obtain_assigned(const struct session_plan *plan,
                                                   struct candidate *candidate,
                                                   struct failure *failure) {
    for (unsigned dead = 0;; dead++) {
        enum creation_outcome outcome = obtain_sandbox(plan, &candidate->sandbox, failure) < 0
                                            ? CREATE_START_FAILED
                                            : assign(plan, candidate, failure);
        struct sandbox *sandbox = candidate->sandbox;
        if (outcome != CREATED && sandbox->death_error) {
            failure->error = sandbox->death_error;
            return CREATE_REFUSED;
        }
        if (outcome != CREATE_START_FAILED || sandbox->path != START_POOL ||
            dead == DEAD_MEMBERS_MAX)
            return outcome;
        log_warning("pool member %s is passed over: %s", sandbox->id, failure->text);
        sandbox_destroy(sandbox, 0, NULL);
    }
}

static struct session *make_session(const struct session_plan *plan,
                                    const struct candidate *candidate) {
    json_object_update_new(plan->settings,
                           json_pack("{s:s, s:s, s:{s:s}}", "host", isolation_settings()->host,
                                     "isolation", isolation->name, "start", "path",
                                     path_names[candidate->sandbox->path]));
    json_object_del(plan->settings, "moves");
    struct session *session = session_new(candidate->sandbox->id, json_incref(plan->settings));
    session->host_class = json_incref(plan->host_class) ?: host_class_needed();
    session->created = wall_now();
    session->metered_at = monotonic_now();
    session->expires = session->created + json_get_duration(plan->settings, "timeout_s");
    session->usage = candidate->usage;
    session->cpu_before = candidate->usage.cpu_time;
    session->network.secrets = json_incref(plan->secrets);
    network_load(&session->network, plan->network);
    session->largest_output_limit = plan->shape.capture ? UINT64_MAX : 0;
    return session;
}

static void note_duration(const struct creation *creation) {
    const uint64_t hundredths = (monotonic_now() - creation->began) / 10;
    json_object_set_new(json_object_get(creation->session->settings, "start"), "ms",
                        json_real((double)hundredths / 100));
}

/* The session goes on record as crashed, so that its console can be asked for. */
WAITS static void record_failure(struct creation *creation, const char *stage) {
    struct session *session = creation->session;
    creation->outcome = CREATE_START_FAILED;
    creation->stage = stage;
    log_error("session %s failed to start: %s: %s", session->id, stage, creation->failure.text);
    metric_add(METRIC_START_FAILURES, 1, NO_LABELS);
    note_duration(creation);
    struct transaction *transaction = transaction_new();
    record_creation(session, creation->slot, creation->plan.actor, transaction);
    record_end(session, transaction);
    transaction_commit_and_wait(transaction, NULL, IGNORED);
}

WAITS static void give_up(struct creation *creation, const struct candidate *candidate) {
    const char *stage = candidate->sandbox->stage;
    bool has_crashed = creation->outcome == CREATE_START_FAILED;
    reservation_release(&creation->reservation);
    if (has_crashed) {
        creation->session = make_session(&creation->plan, candidate);
        creation->session->state = SESSION_TERMINATED;
        creation->session->reason = END_CRASHED;
        creation->session->ended = wall_now();
    }
    sandbox_destroy(candidate->sandbox, has_crashed ? DESTROY_KEEP_CONSOLE : 0, NULL);
    if (has_crashed)
        record_failure(creation, stage);
}

void session_prepare(struct creation *creation) {
    struct session_plan *plan = &creation->plan;
    struct failure *failure = &creation->failure;
    AUTO_CAPTURE struct capture *capture = NULL;
    AUTO_CLOSE int archive = -1;
    AUTO_WORKING_COPIES struct working_copies copies = {0};
    creation->began = creation->began ?: monotonic_now();
    if (vault_secrets_fetch(plan->tenant, plan->settings, false, failure) < 0 ||
        writers_prepare(plan->tenant, plan->settings, NULL, &copies, &plan->shape, failure) < 0 ||
        (plan->source && fetch_source(plan->source, &capture, &archive, failure) < 0)) {
        creation->outcome = CREATE_REFUSED;
        return;
    }
    pool_note_arrival(&plan->shape);
    json_object_set(plan->assignment, "volumes", copies.volumes);
    plan->shape.capture = capture ?: plan->shape.capture;
    /* A server must not have its files replaced under it. */
    plan->shape.is_one_off |= archive >= 0 && plan->shape.image->start;

    struct candidate candidate = {.archive = archive};
    creation->outcome = obtain_assigned(plan, &candidate, failure);
    creation->slot = candidate.sandbox->slot;
    if (creation->outcome != CREATED) {
        give_up(creation, &candidate);
        return;
    }

    struct session *session = creation->session = make_session(plan, &candidate);
    session_activate(session, plan->tenant, candidate.sandbox);
    reservation_release(&creation->reservation);
    if (operation_begin(&creation->operation, session, OPERATION_CREATE, failure) < 0 ||
        network_apply(session, failure) < 0) {
        session_end(session, END_CRASHED, NULL);
        record_failure(creation, "network");
    } else if (writers_begin(session, &copies, failure) < 0) {
        creation->outcome = CREATE_REFUSED;
        session_end(session, END_DELETED, NULL);
    }
    note_duration(creation);
}

/* A session that is not on record is in no audit and could not be adopted, so it does not live. */
WAITS static int record(struct creation *creation) {
    struct session *session = creation->session;
    struct transaction *transaction = transaction_new();
    trace_stage("record");
    session_move(session, SESSION_ASSIGNED);
    record_creation(session, creation->slot, creation->plan.actor, transaction);
    if (creation->plan.claim) {
        AUTO_JSON json_t *description = session_describe(session);
        idempotency_record(creation->plan.claim, description, transaction);
    }
    /* If it ends from here on, it has been made all the same. */
    operation_detach(&creation->operation);
    if (transaction_commit_and_wait(transaction, NULL, &creation->failure) < 0) {
        creation->outcome = CREATE_NOT_RECORDED;
        session_move(session, SESSION_STARTING);
        session_end(session, END_DELETED, NULL);
        return creation->failure.error;
    }
    metric_observe(METRIC_START_SECONDS, monotonic_now() - creation->began, "path=\"%s\"",
                   json_get_string(json_object_get(session->settings, "start"), "path"));
    return 0;
}

void session_create(struct creation *creation) {
    const struct session_plan *plan = &creation->plan;
    const struct resources needs =
        resources_of(plan->shape.vcpus, plan->shape.memory_bytes,
                     plan->shape.disk_bytes + written_volume_bytes(plan->settings));
    creation->began = monotonic_now();
    artifacts_hold_for(plan->settings);
    image_note_use(plan->shape.image);

    trace_stage("admit");
    if (admission_reserve(&creation->reservation, plan->tenant, &needs, false, &creation->failure) <
        0)
        creation->outcome = admission_outcome(&creation->failure);
    else
        session_prepare(creation);
    /* If the thaw fails, so will its first request. */
    if (creation->outcome == CREATED && record(creation) == 0 && plan->source &&
        stored_is_full(plan->source)) {
        task_bind(&creation->session->cancellation);
        session_thaw(creation->session, IGNORED);
        task_bind(NULL);
    }
    operation_end(&creation->operation);
    artifacts_release_for(plan->settings);
}

int sessions_check_ready(struct failure *failure) {
    const struct session_settings *settings = session_settings();
    struct shape shape =
        shape_of(image_find(settings->default_image), size_find(settings, settings->default_size));
    struct resources needs = resources_of(shape.vcpus, shape.memory_bytes, shape.disk_bytes);
    if (admission_check(NULL, &needs, failure) < 0)
        return failure->error;
    if (database_is_failing())
        return fail(failure, -EBUSY, "the database cannot be written");
    return pool_is_healthy(&shape)
               ? 0
               : fail(failure, -EBUSY, "no sandbox of the default image has started yet");
}
