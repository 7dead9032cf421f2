#include "core/session/operation.h"
#include "lib/trace.h"

static size_t count;

int operation_begin(struct operation *operation, struct session *session, enum operation_kind kind,
                    struct failure *failure) {
    *operation = (struct operation){kind, session_ref(session), task_current()};
    count++;
    task_bind(&session->cancellation);
    if (!session->operation) {
        session->operation = operation;
        return task_check(failure);
    }
    trace_stage("earlier operations");
    list_append(&session->waiting_operations, &operation->link);
    return future_await(&operation->turn, NULL, failure);
}

void operation_detach(struct operation *operation) {
    if (operation->task)
        task_bind(NULL);
    operation->task = NULL;
}

void operation_end(struct operation *operation) {
    struct session *session = operation->session;
    if (!session)
        return;
    operation_detach(operation);
    operation->session = NULL;
    count--;
    struct operation *next = session->operation =
        LIST_FIRST(&session->waiting_operations, struct operation, link);
    if (next) {
        list_remove(&next->link);
        future_set(&next->turn, NULL);
    }
    session_unref(session);
}

bool operations_will_resume(const struct session *session) {
    LIST_FOR_EACH (struct operation, operation, &session->waiting_operations, link)
        if (operation->kind == OPERATION_RESUME || operation->kind == OPERATION_FORK)
            return true;
    return false;
}

size_t operations_count(void) {
    return count;
}
