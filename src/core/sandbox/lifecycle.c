#include "core/sandbox/lifecycle.h"

#include <stdio.h>
#include <unistd.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/slots.h"
#include "lib/metrics.h"
#include "lib/random.h"
#include "lib/text.h"

#define REMOVAL_RETRY_DELAY SECOND

struct destruction {
    struct sandbox *sandbox;
    enum destroy_flags flags;
    struct future *done; /* NULL once it is set */
    struct link link;
    uint64_t began;
};

static struct link destructions = LIST_INITIALIZER(destructions);

int sandbox_start(const struct shape *shape, struct sandbox **ret_sandbox,
                  struct failure *failure) {
    return isolation->start_sandbox(shape, ret_sandbox, failure);
}

int sandbox_limit_disk(struct sandbox *sandbox, const struct disk_rate *rate,
                       struct failure *failure) {
    if (memcmp(rate, &sandbox->disk_rate, sizeof *rate) == 0)
        return 0;
    sandbox->disk_rate = *rate;
    return sandbox->backend->limit_disk(sandbox, failure);
}

int sandbox_attach_volumes(struct sandbox *sandbox, json_t *volumes, struct failure *failure) {
    return json_array_size(volumes) > 0 && sandbox->backend->attach_volumes
               ? sandbox->backend->attach_volumes(sandbox, volumes, failure)
               : 0;
}

int sandbox_pause(struct sandbox *sandbox, struct failure *failure) {
    sandbox->paused_since = sandbox->paused_since ?: monotonic_now();
    return sandbox->backend->pause(sandbox, failure);
}

int sandbox_resume(struct sandbox *sandbox, struct capture *sealed, struct failure *failure) {
    if (sandbox->paused_since)
        agent_calls_postpone(sandbox, monotonic_now() - sandbox->paused_since);
    sandbox->paused_since = 0;
    sandbox->takes_no_calls = false;
    if (sealed) {
        capture_release(&sandbox->lineage);
        sandbox->lineage = capture_ref(sealed);
    }
    return sandbox->backend->resume(sandbox, sealed != NULL, failure);
}

bool sandbox_can_capture(const struct sandbox *sandbox) {
    return sandbox->backend == isolation &&
           (!isolation->can_capture || isolation->can_capture(sandbox));
}

int sandbox_capture(struct sandbox *sandbox, bool is_whole, struct capture **ret_capture,
                    struct failure *failure) {
    return sandbox->backend->capture(sandbox, is_whole, ret_capture, failure);
}

int capture_save(const struct capture *capture, const struct save_order *order,
                 struct failure *failure) {
    return capture->backend->save_capture(capture, order, failure);
}

bool sandbox_gateway_is_frozen(const struct sandbox *sandbox) {
    return sandbox->paused_since && sandbox->backend->thaw_gateway;
}

void sandbox_thaw_gateway(struct sandbox *sandbox) {
    if (sandbox_gateway_is_frozen(sandbox))
        sandbox->backend->thaw_gateway(sandbox);
}

void sandbox_abandon(struct sandbox *sandbox, const char *why) {
    sandbox->on_death = sandbox->on_outage = NULL;
    sandbox_died(sandbox, why);
}

/* Fails only for a shortage that will pass. */
static int remove_files(void *userdata, struct failure *unused) {
    struct destruction *destruction = userdata;
    struct sandbox *sandbox = destruction->sandbox;
    if (destruction->flags & DESTROY_KEEP_CONSOLE)
        folder_keep_console(sandbox->id);
    destruction->flags &= ~DESTROY_KEEP_CONSOLE;
    unlink(mounted_disk_path(sandbox->slot).text);
    int result = folder_remove(sandbox->id);
    if (result != -EMFILE && result != -ENFILE && result != -ENOMEM)
        return 0;
    /* Under another name, since a session that resumes needs this one. */
    const struct folder_path folder = folder_path(sandbox->id, NULL);
    random_id(sandbox->id, SANDBOX_ID_RANDOM_CHARS + 1);
    rename(folder.text, folder_path(sandbox->id, NULL).text);
    return result;
}

static void notify(struct destruction *destruction) {
    if (destruction->done)
        future_set(destruction->done, NULL);
    destruction->done = NULL;
}

WAITS static void destroy(void *userdata) {
    struct destruction destruction = *(struct destruction *)userdata;
    struct sandbox *sandbox = destruction.sandbox;
    list_append(&destructions, &destruction.link);
    sandbox_abandon(sandbox, "the sandbox was destroyed");
    control_release(sandbox);
    if (sandbox->slot >= 0) {
        struct future freed = {0};
        if (slot_kill(sandbox->slot, &freed) == 0 && !(destruction.flags & DESTROY_FULLY))
            notify(&destruction);
        future_await(&freed, NULL, IGNORED);
    }
    while (task_offload(submit_long_job, remove_files, &destruction, IGNORED) < 0) {
        notify(&destruction);
        task_sleep(REMOVAL_RETRY_DELAY, IGNORED);
    }
    /* Only now, with its cgroup and its files gone, may its uid be used again. */
    if (sandbox->slot >= 0)
        slot_release(sandbox->slot);
    if (sandbox->backend->forget)
        sandbox->backend->forget(sandbox);
    sandbox_unref(sandbox);
    list_remove(&destruction.link);
    metric_observe(METRIC_CLEANUP_SECONDS, monotonic_now() - destruction.began, NO_LABELS);
    notify(&destruction);
}

void sandbox_destroy(struct sandbox *sandbox, enum destroy_flags flags, struct future *done) {
    task_start(destroy, &(struct destruction){sandbox, flags, done, .began = monotonic_now()});
}

void sandbox_destroy_and_wait(struct sandbox *sandbox, enum destroy_flags flags) {
    struct future done = {0};
    sandbox_destroy(sandbox, flags, &done);
    future_await(&done, NULL, IGNORED);
}

uint64_t sandboxes_cleanup_lag(void) {
    const struct destruction *oldest = LIST_FIRST(&destructions, struct destruction, link);
    return oldest ? monotonic_now() - oldest->began : 0;
}
