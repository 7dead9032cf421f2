#include "core/sandbox/gvisor/loan.h"

#include "core/sandbox/control.h"
#include "core/sandbox/headroom.h"
#include "core/sandbox/slots.h"

#define LOAN_BYTES_MAX (2 * GIB)
#define LOAN_TIME (30 * SECOND)
/* A keeper makes two in a second at most. */
#define REPORTS_PER_S 4
#define REPORTS_BURST MINUTE

static uint64_t all_lent;

static void end_for_quota(struct sandbox *sandbox) {
    struct failure failure;
    fail(&failure, 0, "it ran out of memory");
    sandbox->hit_quota = true;
    control_fail(sandbox, &failure);
}

/* A sandbox is freed only after the launcher has answered all that was asked about it. */
static void on_limited(void *userdata, int error, int unused) {
    if (error == -EBUSY)
        end_for_quota(userdata);
}

static void lend(struct sandbox *sandbox, uint64_t bytes) {
    all_lent += bytes - sandbox->gvisor.lent_bytes;
    sandbox->gvisor.lent_bytes = bytes;
    launcher_ask(&(struct launcher_request){LAUNCHER_LIMIT_MEMORY, sandbox->slot,
                                            .memory_mib = (sandbox->memory_bytes + bytes) / MIB},
                 -1, on_limited, sandbox);
}

static void on_overdue(struct timer *timer) {
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, gvisor.loan_timer);
    if (sandbox->paused_since)
        timer_start(timer, LOAN_TIME, on_overdue);
    else
        loan_review(sandbox, false);
}

void loan_review(struct sandbox *sandbox, bool is_short) {
    if (sandbox->is_dead || !sandbox->gvisor.runsc_release)
        return;
    bucket_take(&sandbox->gvisor.reports, monotonic_now(), 1, REPORTS_PER_S);
    if (bucket_wait(&sandbox->gvisor.reports, monotonic_now(), REPORTS_BURST) > 0) {
        end_for_quota(sandbox);
    } else if (!is_short) {
        timer_stop(&sandbox->gvisor.loan_timer);
        lend(sandbox, 0);
    } else if (!timer_is_running(&sandbox->gvisor.loan_timer)) {
        const struct headroom room = headroom_measure(0);
        int64_t spare = -headroom_shortfall(&room) - (int64_t)all_lent;
        timer_start(&sandbox->gvisor.loan_timer, LOAN_TIME, on_overdue);
        lend(sandbox, MIN((uint64_t)MAX(spare, 0), LOAN_BYTES_MAX));
    }
}

void loan_forget(struct sandbox *sandbox) {
    timer_stop(&sandbox->gvisor.loan_timer);
    all_lent -= sandbox->gvisor.lent_bytes;
}
