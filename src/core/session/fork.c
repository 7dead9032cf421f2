#include "core/session/fork.h"

#include "core/session/admission.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

/* The steps follow each other from the bottom of this file to its top. */
struct forking {
    struct session *parent;
    struct session_plan *plans;
    size_t count, waiting;
    struct resources each;
    struct key_claim *claim;
    struct capture *capture;
    struct session *children[FORK_COUNT_MAX];
    size_t born;
    json_t *descriptions;
    struct creation_result result; /* of the first that failed */
    struct failure failure;
    fork_callback *callback;
    void *userdata;
};

static void note_failure(struct forking *forking, struct creation_result result) {
    if (forking->result.outcome != CREATED)
        return;
    forking->failure = *result.failure;
    result.failure = &forking->failure;
    result.session = result.session ? session_ref(result.session) : NULL;
    forking->result = result;
}

/* Only its own guest has kept it frozen, so the audit has it all the same. */
static void undo(const struct forking *forking, struct session *child) {
    if (session_is_live(child) && forking->result.outcome != CREATE_NOT_RECORDED) {
        struct transaction *transaction = transaction_new();
        record_creation(child, child->sandbox->slot, forking->plans[0].actor, transaction);
        transaction_commit(transaction, NULL, NULL);
        child->end_needs_record = true;
    }
    session_end(child, END_DELETED, json_pack("{s:s}", "cause", "its fork has failed"));
}

static void answer_if_last(void *userdata) {
    struct forking *forking = userdata;
    bool failed = forking->result.outcome != CREATED;
    if (--forking->waiting > 0)
        return;
    forking->callback(forking->userdata, failed ? NULL : forking->descriptions, &forking->result);
    session_unref(forking->result.session);
    json_decref(forking->descriptions);
    capture_unref(forking->capture);
    free(forking->plans);
    free(forking);
}

/* Lists come from the database, so a failure is told only once the children's ends are in it. */
static void finish(struct forking *forking) {
    bool failed = forking->result.outcome != CREATED;
    forking->waiting = 1;
    for (size_t i = 0; i < forking->born; i++) {
        struct session *child = forking->children[i];
        if (failed)
            undo(forking, child);
        errand_end(&child->birth);
        if (failed) {
            forking->waiting++;
            session_await_end(child, answer_if_last, forking);
        }
        session_unref(child);
    }
    answer_if_last(forking);
}

/* One that fails from here on has been made, and fails as any session may. */
static void on_thawed(void *userdata, const struct failure *failure) {
    struct forking *forking = userdata;
    if (--forking->waiting == 0)
        finish(forking);
}

static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct forking *forking = userdata;
    if (failure)
        note_failure(forking, (struct creation_result){CREATE_NOT_RECORDED, .failure = failure});
    forking->waiting = 1;
    for (size_t i = 0; i < forking->born; i++) {
        forking->children[i]->end_needs_record = !failure;
        forking->waiting += !failure;
        if (!failure)
            session_thaw(forking->children[i], on_thawed, forking);
    }
    on_thawed(forking, NULL);
}

static void record_all(struct forking *forking) {
    const char *actor = forking->plans[0].actor;
    json_t *items = json_array(), *ids = json_array();
    struct transaction *transaction = transaction_new();
    for (size_t i = 0; i < forking->born; i++) {
        struct session *child = forking->children[i];
        session_move(child, SESSION_RUNNING);
        record_creation(child, child->sandbox->slot, actor, transaction);
        child->end_needs_record = true;
        json_array_append_new(items, session_describe(child));
        json_array_append_new(ids, json_string(child->id));
    }
    forking->descriptions = json_pack("{s:o}", "items", items);
    audit_add(transaction, session_entry(forking->parent, "session.forked", actor,
                                         json_pack("{s:o}", "children", ids)));
    if (forking->claim)
        idempotency_record(forking->claim, forking->descriptions, transaction);
    transaction_commit(transaction, on_recorded, forking);
}

static void on_created(void *userdata, const struct creation_result *result) {
    struct forking *forking = userdata;
    if (result->outcome == CREATED)
        forking->children[forking->born++] = session_ref(result->session);
    else
        note_failure(forking, *result);
    if (--forking->waiting > 0)
        return;

    struct failure died;
    fail(&died, -EIO, "a child ended before the others had started");
    for (size_t i = 0; i < forking->born; i++)
        if (!session_is_live(forking->children[i]))
            note_failure(forking, (struct creation_result){CREATE_REFUSED, .failure = &died});
    if (forking->result.outcome == CREATED)
        record_all(forking);
    else
        finish(forking);
}

/* Each create takes up the place that was kept for it. */
static void on_captured(void *userdata, struct capture *capture, const struct failure *failure) {
    struct forking *forking = userdata;
    size_t count = forking->waiting = forking->count;
    forking->capture = capture;
    session_note_snapshotting(forking->parent, false);
    if (failure)
        note_failure(forking, (struct creation_result){CREATE_REFUSED, .failure = failure});
    for (size_t i = 0; i < count; i++) {
        struct session_plan *plan = &forking->plans[i];
        admission_release(plan->tenant, &forking->each);
        plan->shape.capture = capture;
        plan->is_one_of_many = true;
        if (failure)
            session_plan_free(plan);
        else
            session_create(plan, on_created, forking);
    }
    if (failure)
        finish(forking);
}

static struct resources needs_of_all(const struct forking *forking) {
    struct resources all;
    for (enum resource each = 0; each < RESOURCE_COUNT; each++)
        all.of[each] = forking->count * forking->each.of[each];
    return all;
}

static void on_admitted(void *userdata, const struct failure *failure) {
    struct forking *forking = userdata;
    const struct resources all = needs_of_all(forking);
    if (!failure) {
        admission_take(forking->plans[0].tenant, &all);
        session_note_snapshotting(forking->parent, true);
        session_capture(forking->parent, false, on_captured, forking);
        return;
    }
    for (size_t i = 0; i < forking->count; i++)
        session_plan_free(&forking->plans[i]);
    note_failure(forking, (struct creation_result){failure->error == -EDQUOT ? CREATE_OVER_QUOTA
                                                                             : CREATE_NO_CAPACITY,
                                                   .failure = failure});
    finish(forking);
}

void session_fork(struct session *parent, struct session_plan *plans, size_t count,
                  struct key_claim *claim, fork_callback *callback, void *userdata) {
    struct forking *forking = NEW(struct forking);
    *forking = (struct forking){parent,
                                plans,
                                count,
                                .each = session_needs(parent),
                                .claim = claim,
                                .callback = callback,
                                .userdata = userdata};
    const struct resources all = needs_of_all(forking);
    admission_ask(parent->tenant, &all, false, on_admitted, forking);
}
