#include "core/sandbox/kvm/working_set_trial.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/kvm/capture.h"
#include "core/sandbox/kvm/vm.h"
#include "core/sandbox/kvm/working_set_file.h"
#include "core/sandbox/kvm/working_sets.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/warm_up.h"
#include "lib/log.h"
#include "lib/wait.h"

#define PROCESS_LIMIT 1024

struct trial {
    const struct base_files *base;
    struct capture *capture;
    int fd;
};

static int make_file(void *userdata, struct failure *failure) {
    struct trial *trial = userdata;
    const struct vm_capture *capture = (const struct vm_capture *)trial->capture;
    trial->fd = working_set_file_make(trial->base->fds[BASE_MEMORY], capture->layers[0],
                                      &capture->shape, failure);
    return MIN(trial->fd, 0);
}

/* With the least of commands: a page that is copied in vain costs both time and memory. */
WAITS static int act_as_session(struct sandbox *sandbox, const struct image *image,
                                struct failure *failure) {
    json_t *request = json_pack("{s:s, s:I, s:s, s:s, s:O, s:i}", "op", "assign", "time_us",
                                (json_int_t)wall_now(), "user", image->user, "cwd", image->cwd,
                                "env", image->env, "processes", PROCESS_LIMIT);
    return agent_ask_and_wait(sandbox, request, 0, NULL, failure)
               ?: sandbox_warm_up(sandbox, image, NULL, failure);
}

void working_set_learn_if_due(const struct shape *shape, const struct base_files *base) {
    if (!working_sets_note_use(&base->base_id))
        return;
    struct sandbox *sandbox;
    struct failure failure;
    struct trial trial = {base, .fd = -1};
    if (vm_restore_base(shape, base, &sandbox, &failure) < 0 ||
        act_as_session(sandbox, shape->image, &failure) < 0 ||
        sandbox_pause(sandbox, &failure) < 0 ||
        vm_capture_take(sandbox, true, &trial.capture, &failure) < 0 ||
        task_offload(submit_long_job, make_file, &trial, &failure) < 0)
        log_info("%s has no working set for now: %s", shape->image->reference, failure.text);
    working_sets_add(base->base_id.text, trial.fd);
    capture_release(&trial.capture);
    sandbox_destroy_and_wait(sandbox, DESTROY_FULLY);
}
