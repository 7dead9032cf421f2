#include "core/session/fork.h"

#include "core/db/idempotency.h"
#include "core/image/artifacts.h"
#include "core/image/images.h"
#include "core/image/volumes.h"
#include "core/session/delete.h"
#include "core/session/description.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/writers.h"
#include "lib/trace.h"

/* All at once, so that a fork never takes room that it cannot use. */
WAITS static int reserve(struct session *parent, struct creation *children, size_t count,
                         struct failure *failure) {
    AUTO_RESERVATION struct reservation whole = {0};
    struct resources each = session_needs(parent);
    each.of[RESOURCE_DISK] -= written_volume_bytes(parent->settings);
    struct resources all;
    for (enum resource which = 0; which < RESOURCE_COUNT; which++)
        all.of[which] = count * each.of[which];
    if (admission_reserve(&whole, parent->tenant, &all, false, failure) < 0)
        return failure->error;
    for (size_t i = 0; i < count; i++)
        reservation_take(&children[i].reservation, parent->tenant, &each);
    return 0;
}

WAITS static void prepare_child(void *children, size_t index) {
    struct creation *child = (struct creation *)children + index;
    artifacts_hold_for(child->plan.settings);
    image_note_use(child->plan.shape.image);
    session_prepare(child);
    operation_detach(&child->operation);
    artifacts_release_for(child->plan.settings);
}

static const struct creation *first_failed(struct creation *children, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (children[i].outcome != CREATED)
            return &children[i];
    for (size_t i = 0; i < count; i++) {
        if (!session_is_live(children[i].session)) {
            fail(&children[i].failure, -EIO, "a child ended before the others had started");
            children[i].outcome = CREATE_REFUSED;
            return &children[i];
        }
    }
    return NULL;
}

static void add_record(const struct creation *child, struct transaction *transaction) {
    session_move(child->session, SESSION_RUNNING);
    record_creation(child->session, child->slot, child->plan.actor, transaction);
}

WAITS static int record(const struct session *parent, struct creation *children, size_t count,
                        struct key_claim *claim, json_t *descriptions, struct failure *failure) {
    trace_stage("record");
    json_t *ids = json_array();
    struct transaction *transaction = transaction_new();
    for (size_t i = 0; i < count; i++) {
        add_record(&children[i], transaction);
        json_array_append_new(json_object_get(descriptions, "items"),
                              session_describe(children[i].session));
        json_array_append_new(ids, json_string(children[i].session->id));
    }
    audit_add(transaction, session_entry(parent, "session.forked", children->plan.actor,
                                         json_pack("{s:o}", "children", ids)));
    if (claim)
        idempotency_record(claim, descriptions, transaction);
    int result = transaction_commit_and_wait(transaction, NULL, failure);
    for (size_t i = 0; result < 0 && i < count; i++)
        session_move(children[i].session, SESSION_STARTING);
    return result;
}

/* Only its own guest has kept a child frozen, so the audit has it all the same. Lists come from the
 * database, so the failure is told only once the children's ends are in it. */
WAITS static void undo(struct creation *children, size_t count, bool can_record) {
    for (struct creation *child = children; child < children + count; child++) {
        if (!child->session || !session_is_live(child->session))
            continue;
        if (can_record) {
            struct transaction *transaction = transaction_new();
            add_record(child, transaction);
            transaction_commit(transaction, NULL, NULL);
        }
        session_end(child->session, END_DELETED,
                    json_pack("{s:s}", "cause", "its fork has failed"));
    }
    for (size_t i = 0; i < count; i++)
        if (children[i].session)
            session_await_end(children[i].session);
}

/* One that fails from here on has been made, and fails as any session may. */
WAITS static void thaw_child(void *children, size_t index) {
    struct session *child = ((struct creation *)children)[index].session;
    task_bind(&child->cancellation);
    session_thaw(child, IGNORED);
}

const struct creation *session_fork(struct operation *operation, struct creation *children,
                                    size_t count, struct key_claim *claim,
                                    json_t **ret_descriptions) {
    struct session *parent = operation->session;
    struct failure *failure = &children->failure;
    if (reserve(parent, children, count, failure) < 0) {
        children->outcome = task_is_cancelled() ? CREATE_REFUSED : admission_outcome(failure);
        return children;
    }

    AUTO_CAPTURE struct capture *capture = NULL;
    AUTO_COMMITTED json_t *committed = NULL;
    session_note_snapshotting(parent, true);
    int result =
        volumes_check_old(parent->tenant, json_object_get(parent->settings, "volumes"), failure)
            ?: session_capture(parent, false, children->plan.actor, &capture, &committed, failure);
    session_note_snapshotting(parent, false);
    if (result < 0) {
        children->outcome = CREATE_REFUSED;
        return children;
    }

    /* From here on, it no longer matters whether the parent lives. */
    operation_detach(operation);
    for (struct creation *child = children; child < children + count; child++) {
        json_object_set_new(child->plan.settings, "volumes", volumes_for_copy(committed));
        child->plan.shape.volumes = json_object_get(child->plan.settings, "volumes");
        child->plan.shape.capture = capture;
    }
    trace_stage("children");
    tasks_for_each(count, prepare_child, children);
    const struct creation *failed = first_failed(children, count);
    AUTO_JSON json_t *descriptions = json_pack("{s:[]}", "items");
    if (!failed && record(parent, children, count, claim, descriptions, failure) < 0) {
        children->outcome = CREATE_NOT_RECORDED;
        failed = children;
    }
    if (failed) {
        undo(children, count, failed->outcome != CREATE_NOT_RECORDED);
        return failed;
    }
    trace_stage("thaw");
    tasks_for_each(count, thaw_child, children);
    *ret_descriptions = json_incref(descriptions);
    return NULL;
}
