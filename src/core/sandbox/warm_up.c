#include "core/sandbox/warm_up.h"

#include "core/sandbox/agent_call.h"
#include "lib/log.h"
#include "lib/wait.h"

/* Importing a big library takes longer than any step of a start. */
#define PATIENCE_FACTOR 10

struct step {
    struct agent_call *call;
    int64_t exit_code;
    struct future done;
};

static bool on_frame(void *userdata, const struct frame *frame) {
    struct step *step = userdata;
    AUTO_JSON json_t *exit = frame->kind == FRAME_EXIT ? frame_json(frame) : NULL;
    step->exit_code = json_get_integer(exit, "exit_code") ?: step->exit_code;
    if (frame->kind == FRAME_END) {
        agent_call_close(&step->call);
        future_set(&step->done, NULL);
    }
    return true;
}

static void on_failed(void *step, const struct failure *failure) {
    future_set(&((struct step *)step)->done, failure);
}

/* Takes `request`. */
WAITS static int run(struct sandbox *sandbox, const struct image *image, json_t *request,
                     struct failure *failure) {
    static const struct agent_handler handler = {on_frame, on_failed, .has_events = true};
    uint64_t limit = isolation_settings()->start_timeout_s * SECOND;
    json_object_update_new(request, json_pack("{s:s, s:s, s:s, s:s, s:O, s:i}", "op", "exec", "id",
                                              "warm-up", "user", image->user, "cwd", image->cwd,
                                              "env", image->env, "max_output_bytes", 1));
    struct step step = {0};
    step.call = agent_call_open(sandbox, request, &handler, &step);
    agent_call_set_patience(step.call, limit);
    agent_call_set_time_limit(step.call, PATIENCE_FACTOR * limit);
    agent_call_send_end(step.call);
    int result = future_await(&step.done, NULL, failure);
    if (step.exit_code != 0 && !sandbox->is_clone && image->warm_up)
        log_warning("a warm-up of %s has exited with %ld", image->reference, step.exit_code);
    return result;
}

/* A clone's interpreters have loaded all already, and only take their first cell's page faults. */
int sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                    struct failure *failure) {
    AUTO_JSON json_t *interpreters = json_incref(image->interpreters);
    const char *language;
    json_t *cells;
    sandbox->stage = "warm-up";
    int result = run(sandbox, image, json_pack("{s:s}", "command", command), failure);
    json_object_foreach (interpreters, language, cells) {
        const char *exercise = json_get_string(cells, "exercise"),
                   *preload = sandbox->is_clone ? NULL : json_get_string(cells, "preload");
        if (result == 0 && (exercise || !sandbox->is_clone))
            result = run(sandbox, image,
                         json_pack("{s:s, s:s, s:s++}", "language", language, "flags",
                                   sandbox->is_clone ? "w" : "wf", "code", preload ?: "", "\n",
                                   exercise ?: ""),
                         failure);
    }
    return result;
}
