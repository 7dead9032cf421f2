#include "guest-agent/freezing.h"

#include "base/clock.h"
#include "guest-agent/exec/exec.h"
#include "guest-agent/exec/trees.h"
#include "guest-agent/identity.h"

static uint64_t frozen_since;

bool guest_is_frozen(void) {
    return frozen_since != 0;
}

static int set_frozen(bool is_frozen, struct failure *failure) {
    int result = trees_freeze(is_frozen);
    if (!is_frozen && frozen_since)
        execs_postpone(monotonic_now() - frozen_since);
    frozen_since = is_frozen ? frozen_since ?: monotonic_now() : 0;
    connections_hold(is_frozen);
    return result < 0 ? fail_because(failure, result, "cannot use the freezer") : 0;
}

static void answer(struct connection *connection, int result, const struct failure *failure) {
    if (result < 0)
        connection_refuse(connection, failure);
    else
        connection_succeed(connection, json_object());
}

void operation_freeze(struct connection *connection, json_t *request) {
    struct failure failure;
    answer(connection, set_frozen(true, &failure), &failure);
}

void operation_thaw(struct connection *connection, json_t *request) {
    struct failure failure;
    int result = identity_set_clock(request, &failure);
    answer(connection, set_frozen(false, &failure) ?: result, &failure);
}
