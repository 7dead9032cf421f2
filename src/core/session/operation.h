/* An operation is what a task does to a session: one holds the session at a time, since each starts
 * from what the one before has left. The session's end cancels them all: lib/task.h. */
#pragma once

#include "core/session/session.h"

enum operation_kind {
    OPERATION_CREATE,
    OPERATION_ADOPT,
    OPERATION_CHANGE,
    OPERATION_PAUSE,
    OPERATION_STORE,
    OPERATION_RESUME,
    OPERATION_SNAPSHOT,
    OPERATION_FORK,
    OPERATION_COMMIT,
    OPERATION_PRESSURE_STOP,
    OPERATION_RESTART,
    OPERATION_REPAIR,
    OPERATION_MIGRATE,
};

/* It starts zeroed. */
struct operation {
    enum operation_kind kind;
    struct session *session; /* it holds a reference */
    struct task *task;       /* NULL once it is detached */
    struct link link;
    struct future turn;
};

/* Waits for its turn. It must be ended after a failure too. */
WAITS int operation_begin(struct operation *operation, struct session *session,
                          enum operation_kind kind, struct failure *failure);
/* It goes on holding the session, but its task is no longer cancelled by the session's end. */
WAITS void operation_detach(struct operation *operation);
void operation_end(struct operation *operation);
#define AUTO_OPERATION __attribute__((cleanup(operation_end)))

/* Whether one that waits would resume the session. */
bool operations_will_resume(const struct session *session);
/* In all sessions. */
size_t operations_count(void);
