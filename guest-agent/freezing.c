#include "guest-agent/freezing.h"

#include <fcntl.h>
#include <sys/file.h>

#include "guest-agent/exec/exec.h"
#include "guest-agent/exec/trees.h"
#include "guest-agent/identity.h"
#include "guest-agent/platform.h"
#include "guest-agent/volumes.h"
#include "lib/cleanup.h"
#include "lib/clock.h"

#define SETTLING_PATIENCE (5 * SECOND)
#define SETTLING_POLL_US 500
/* Shared by each file operation from its first visible change, and held alone while it is settled.
 */
#define LOCKED_FOLDER AGENT_RUN_DIR

static uint64_t frozen_since;
static int lock = -1;

void freezing_hold_off(void) {
    lock = open(LOCKED_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TEMP_FAILURE_RETRY(flock(lock, LOCK_SH));
}

/* A process freezes only once its system call has ended. */
static int settle(struct failure *failure) {
    uint64_t deadline = monotonic_now() + SETTLING_PATIENCE;
    if (lock < 0)
        lock = open(LOCKED_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (!trees_are_frozen() || flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (monotonic_now() > deadline)
            return fail(failure, -EBUSY, "a write to the disk does not end; ask again");
        usleep(SETTLING_POLL_US);
    }
    return 0;
}

bool guest_is_frozen(void) {
    return frozen_since != 0;
}

static int set_frozen(bool is_frozen, struct failure *failure) {
    int result = trees_freeze(is_frozen);
    if (!is_frozen)
        close_fd(&lock);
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
        connection_succeed(connection, json_pack("{s:b}", "packs_frozen", true));
}

void operation_freeze(struct connection *connection, json_t *request) {
    struct failure failure;
    int result = set_frozen(true, &failure);
    result = result ?: json_get_bool(request, "volumes") ? volumes_suspend(true, &failure) : 0;
    answer(connection,
           result
               ?: json_get_bool(request, "settles") ? settle(&failure)
                                                    : 0,
           &failure);
}

void operation_thaw(struct connection *connection, json_t *request) {
    struct failure failure;
    int result = identity_set_clock(request, &failure);
    result = volumes_suspend(false, &failure) ?: result;
    answer(connection, set_frozen(false, &failure) ?: result, &failure);
}
