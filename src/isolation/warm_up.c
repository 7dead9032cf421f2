#include <stdlib.h>

#include "base/allocate.h"
#include "isolation/agent_call.h"
#include "isolation/backend.h"

struct warm_up {
    struct sandbox *sandbox;
    struct agent_call *call;
    sandbox_callback *callback;
    void *userdata;
};

static void finish(void *userdata, const struct failure *failure) {
    struct warm_up *warm_up = userdata;
    agent_call_close(&warm_up->call);
    warm_up->callback(warm_up->userdata, warm_up->sandbox, failure);
    free(warm_up);
}

static bool on_frame(void *userdata, const struct frame *frame) {
    if (frame->kind == FRAME_END)
        finish(userdata, NULL);
    return true;
}

void sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                     sandbox_callback *callback, void *userdata) {
    static const struct agent_handler handler = {.frame = on_frame, .failed = finish};
    uint64_t limit = isolation_settings()->start_timeout_s * SECOND;
    json_t *request = json_pack("{s:s, s:s, s:s, s:s, s:s, s:O, s:i}", "op", "exec", "id",
                                "warm-up", "command", command, "user", image->user, "cwd",
                                image->cwd, "env", image->env, "max_output_bytes", 1);

    struct warm_up *warm_up = NEW(struct warm_up);
    *warm_up = (struct warm_up){sandbox, agent_call_open(sandbox, request, &handler, warm_up),
                                callback, userdata};
    sandbox->stage = "warm-up";
    agent_call_set_patience(warm_up->call, limit);
    agent_call_set_time_limit(warm_up->call, limit);
    agent_call_send_end(warm_up->call);
}
