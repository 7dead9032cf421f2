#include "core/session/quiesce.h"

#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

/* A failure is kept while the guest is set going again. */
struct steps {
    struct session *session;
    bool is_whole;
    struct capture *capture;
    struct failure failure;
    control_callback *callback;
    capture_callback *captured;
    void *userdata;
};

static struct steps *steps_new(struct steps steps) {
    struct steps *kept = NEW(struct steps);
    *kept = steps;
    return kept;
}

static void finish(struct steps *steps) {
    const struct failure *failure = steps->failure.error ? &steps->failure : NULL;
    if (failure)
        capture_unref(steps->capture);
    if (steps->captured)
        steps->captured(steps->userdata, failure ? NULL : steps->capture, failure);
    else
        steps->callback(steps->userdata, failure);
    free(steps);
}

/* Returns false, having finished, if the session has ended. */
static bool goes_on(struct steps *steps, const struct failure *failure) {
    if (failure && !steps->failure.error)
        steps->failure = *failure;
    if (session_is_live(steps->session))
        return true;
    fail(&steps->failure, -ESHUTDOWN, "the session has ended");
    finish(steps);
    return false;
}

static void on_thawed(void *userdata, json_t *reply, const struct failure *failure) {
    struct steps *steps = userdata;
    if (!goes_on(steps, failure))
        return;
    open_execs_start_clock(&steps->session->open_execs);
    finish(steps);
}

static void thaw(void *userdata, const struct failure *failure) {
    struct steps *steps = userdata;
    if (goes_on(steps, failure))
        agent_inquire(steps->session->sandbox,
                      json_pack("{s:s, s:I}", "op", "thaw", "time_us", (json_int_t)wall_now()),
                      on_thawed, steps);
}

static void stir(struct steps *steps, const struct failure *failure) {
    if (goes_on(steps, failure))
        sandbox_resume(steps->session->sandbox, steps->is_whole ? NULL : steps->capture, thaw,
                       steps);
}

static void on_captured(void *userdata, struct capture *capture, const struct failure *failure) {
    struct steps *steps = userdata;
    steps->capture = capture;
    stir(steps, failure);
}

static void on_paused(void *userdata, const struct failure *failure) {
    struct steps *steps = userdata;
    const struct layer_shape shape = session_layer_shape(steps->session);
    if (failure || !session_is_live(steps->session))
        stir(steps, failure);
    else if (steps->captured)
        sandbox_capture(steps->session->sandbox, &shape, steps->is_whole, on_captured, steps);
    else
        finish(steps);
}

static void on_frozen(void *userdata, json_t *reply, const struct failure *failure) {
    struct steps *steps = userdata;
    if (failure && steps->captured)
        thaw(steps, failure);
    else if (goes_on(steps, NULL))
        sandbox_pause(steps->session->sandbox, on_paused, steps);
}

static void still(struct steps *steps) {
    if (!goes_on(steps, NULL))
        return;
    open_execs_stop_clock(&steps->session->open_execs, wall_now());
    agent_inquire(steps->session->sandbox, json_pack("{s:s}", "op", "freeze"), on_frozen, steps);
}

void session_still(struct session *session, control_callback *callback, void *userdata) {
    still(steps_new((struct steps){session, .callback = callback, .userdata = userdata}));
}

void session_stir(struct session *session, control_callback *callback, void *userdata) {
    stir(steps_new((struct steps){session, .callback = callback, .userdata = userdata}), NULL);
}

void session_thaw(struct session *session, control_callback *callback, void *userdata) {
    thaw(steps_new((struct steps){session, .callback = callback, .userdata = userdata}), NULL);
}

void session_capture(struct session *session, bool is_whole, capture_callback *callback,
                     void *userdata) {
    still(steps_new(
        (struct steps){session, .is_whole = is_whole, .captured = callback, .userdata = userdata}));
}

struct layer_shape session_layer_shape(const struct session *session) {
    return (struct layer_shape){session_limit(session, "disk_bytes") / MIB * MIB,
                                json_get_integer(session->settings, "memory_bytes")};
}
