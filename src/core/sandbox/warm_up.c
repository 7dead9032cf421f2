#include <stdlib.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/backend.h"
#include "lib/allocate.h"
#include "lib/log.h"

/* Importing a big library takes longer than any step of a start. */
#define PATIENCE_FACTOR 10

struct warm_up {
    struct sandbox *sandbox;
    const struct image *image;
    json_t *steps;
    struct agent_call *call;
    sandbox_callback *callback;
    void *userdata;
};

static void finish(void *userdata, const struct failure *failure) {
    struct warm_up *warm_up = userdata;
    agent_call_close(&warm_up->call);
    warm_up->callback(warm_up->userdata, warm_up->sandbox, failure);
    json_decref(warm_up->steps);
    free(warm_up);
}

static void take_step(struct warm_up *warm_up);

static bool on_frame(void *userdata, const struct frame *frame) {
    struct warm_up *warm_up = userdata;
    AUTO_JSON json_t *exit = frame->kind == FRAME_EXIT ? frame_json(frame) : NULL;
    if (json_get_integer(exit, "exit_code") != 0 && !warm_up->sandbox->is_clone &&
        warm_up->image->warm_up)
        log_warning("a warm-up of %s has exited with %ld", warm_up->image->reference,
                    json_get_integer(exit, "exit_code"));
    if (frame->kind == FRAME_END)
        take_step(warm_up);
    return true;
}

static void take_step(struct warm_up *warm_up) {
    static const struct agent_handler handler = {
        .frame = on_frame, .failed = finish, .has_events = true};
    if (json_array_size(warm_up->steps) == 0) {
        finish(warm_up, NULL);
        return;
    }
    const struct image *image = warm_up->image;
    uint64_t limit = isolation_settings()->start_timeout_s * SECOND;
    json_t *request =
        json_pack("{s:s, s:s, s:s, s:s, s:O, s:i}", "op", "exec", "id", "warm-up", "user",
                  image->user, "cwd", image->cwd, "env", image->env, "max_output_bytes", 1);
    json_object_update(request, json_array_get(warm_up->steps, 0));
    json_array_remove(warm_up->steps, 0);

    agent_call_close(&warm_up->call);
    warm_up->call = agent_call_open(warm_up->sandbox, request, &handler, warm_up);
    agent_call_set_patience(warm_up->call, limit);
    agent_call_set_time_limit(warm_up->call, PATIENCE_FACTOR * limit);
    agent_call_send_end(warm_up->call);
}

/* A clone's interpreters have loaded all already, and only take their first cell's page faults. */
void sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                     sandbox_callback *callback, void *userdata) {
    json_t *steps = json_pack("[{s:s}]", "command", command), *cells;
    const char *language;
    json_object_foreach (image->interpreters, language, cells) {
        const char *exercise = json_get_string(cells, "exercise");
        if (exercise || !sandbox->is_clone)
            json_array_append_new(
                steps, json_pack("{s:s, s:s, s:s++}", "language", language, "flags", sandbox->is_clone ? "w" : "wf", "code",
                                 sandbox->is_clone ? "" : json_get_string(cells, "preload") ?: "", "\n", exercise ?: ""));
    }
    struct warm_up *warm_up = NEW(struct warm_up);
    *warm_up = (struct warm_up){sandbox, image, steps, NULL, callback, userdata};
    sandbox->stage = "warm-up";
    take_step(warm_up);
}
