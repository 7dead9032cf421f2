/* One operation on a sandbox's agent, which is hostile: frames are bounded, a call reads one
 * bufferful per turn of the loop, and silence ends it.
 *
 * Besides the agent's own refusals, a call fails with -ESHUTDOWN if the sandbox is dead, -ETIMEDOUT
 * if the agent is silent or hangs up, -EPROTO if it talks nonsense, and -EMLINK if the sandbox has
 * too many calls. An interruption fails it with -EINTR, or with -ECANCELED if it was never sent. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/frame.h"
#include "lib/task.h"

#define AGENT_CALLS_MAX 256

struct agent_call;

struct agent_handler {
    /* Any frame but a refusal. Returning false fails the call with -EPROTO. */
    bool (*frame)(void *userdata, const struct frame *frame);
    /* The call is closed once this returns. */
    void (*failed)(void *userdata, const struct failure *failure);
    /* Optional: all that was sent has been written. */
    void (*drained)(void *userdata);
    /* Optional: whether it waits for the end of a pause in memory, and is not interrupted. */
    bool (*outlasts_pause)(void *userdata);
    /* The call is the core's own. Callers' requests cannot crowd it out, but no caller pays for it
     * either, so its replies are small and rationed. */
    bool is_own;
    bool has_events; /* of an exec, which may be larger than a reply */
};

/* Takes the reference to `request`. With no sandbox, it fails as with a dead one. */
struct agent_call *agent_call_open(struct sandbox *sandbox, json_t *request,
                                   const struct agent_handler *handler, void *userdata);
/* How long the agent may be silent, in place of the configured time. */
void agent_call_set_patience(struct agent_call *call, uint64_t patience);
/* Fails the call after this long, however much the agent says. */
void agent_call_set_time_limit(struct agent_call *call, uint64_t limit);

void agent_call_send(struct agent_call *call, const char *data, size_t size);
void agent_call_send_end(struct agent_call *call);
size_t agent_call_backlog(const struct agent_call *call);
/* Stops reading, which in time slows the guest. Frames already read still arrive. */
void agent_call_pause(struct agent_call *call, bool paused);
/* Within a frame's callback: closes the call, and gives its socket to the caller. */
int agent_call_take_socket(struct agent_call **call);
/* No callback follows. Safe within one, and on NULL. Clears the pointer. */
void agent_call_close(struct agent_call **call);

/* An operation with a single reply, due within `limit`, or the configured time if that is zero. */
typedef void agent_callback(void *userdata, json_t *reply, const struct failure *failure);
void agent_ask(struct sandbox *sandbox, json_t *request, uint64_t limit, agent_callback *callback,
               void *userdata);

/* The same, for a question that is the core's own. */
void agent_inquire(struct sandbox *sandbox, json_t *request, agent_callback *callback,
                   void *userdata);

/* Both, for a task. `ret_reply` may be NULL. */
WAITS int agent_ask_and_wait(struct sandbox *sandbox, json_t *request, uint64_t limit,
                             json_t **ret_reply, struct failure *failure);
WAITS int agent_inquire_and_wait(struct sandbox *sandbox, json_t *request, uint64_t limit,
                                 json_t **ret_reply, struct failure *failure);

/* Whether a caller's call has sent all, and has no answer yet. */
bool agent_calls_are_due(const struct sandbox *sandbox);
/* Fails the callers' calls, and those to come. Returns whether there were any. */
bool agent_calls_interrupt(struct sandbox *sandbox, bool spares_streams);
/* After a pause, during which no call times out. */
void agent_calls_postpone(struct sandbox *sandbox, uint64_t delay);
void agent_calls_abort(struct sandbox *sandbox);
