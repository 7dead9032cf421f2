#include "cli/exec_stream.h"

#include "cli/event_stream.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#define POLL_US 500000

struct follower {
    struct event_stream events; /* first, since the client's callbacks get one pointer */
    const struct exec_stream *stream;
    char exec_id[32];
    bool has_exited, must_wake, is_left_paused;
    json_t *problem; /* that ended the last stream */
};

static void note_start(struct follower *follower, const json_t *data) {
    if (*follower->exec_id)
        return;
    snprintf(follower->exec_id, sizeof follower->exec_id, "%s",
             json_get_string(data, "exec_id") ?: "");
    follower->stream->on_event(follower->stream->userdata, "start", data);
}

/* A command that somebody waits for outlasts its session's timeout. A terminal does not, and no
 * command undoes a caller's pause in memory. */
static void on_event(void *userdata, const char *name, const json_t *data) {
    struct follower *follower = userdata;
    const json_t *body = follower->stream->body;
    follower->is_left_paused =
        equal(name, "paused") || (follower->is_left_paused && equal(name, "problem"));
    follower->has_exited |= equal(name, "exit");
    if (equal(name, "paused"))
        follower->must_wake = equal(json_get_string(data, "cause"), "timeout") && body &&
                              !json_object_get(body, "pty") && !json_get_bool(body, "background");
    if (equal(name, "problem") && !follower->problem)
        follower->problem = json_incref((json_t *)data);
    if (equal(name, "start"))
        note_start(follower, data);
    else
        follower->stream->on_event(follower->stream->userdata, name, data);
}

static bool caller_goes_on(const struct follower *follower) {
    return !follower->stream->goes_on || follower->stream->goes_on(follower->stream->userdata);
}

static bool goes_on(void *userdata) {
    return caller_goes_on(userdata) && !((struct follower *)userdata)->must_wake;
}

/* With its key, a repeat attaches to the first. */
static int start(struct client *client, struct follower *follower, const char *key,
                 struct failure *failure) {
    const struct exec_stream *stream = follower->stream;
    AUTO_FREE char *path = format_string("%s/exec", stream->session_path);
    AUTO_JSON json_t *accepted = NULL;
    bool is_background = json_get_bool(stream->body, "background");
    int result = client_call(client,
                             &(struct api_call){"POST", path, key, stream->body, stream->negotiable,
                                                .receive = is_background ? NULL : event_stream_feed,
                                                .goes_on = goes_on, .userdata = follower},
                             &accepted, failure);
    if (accepted)
        note_start(follower, accepted);
    return result;
}

static int attach(struct client *client, struct follower *follower, struct failure *failure) {
    AUTO_BUFFER struct buffer id = {0};
    append_escaped(&id, follower->exec_id);
    AUTO_FREE char *path =
        format_string("%s/execs/%s/events", follower->stream->session_path, id.data);
    AUTO_FREE char *header = format_string("Last-Event-ID: %lu", follower->events.last_id);
    return client_call(client,
                       &(struct api_call){"GET", path, header, .receive = event_stream_feed,
                                          .goes_on = goes_on, .userdata = follower},
                       NULL, failure);
}

/* Asking about a session does not resume it, as attaching would. */
static void await_resume(struct client *client, const struct follower *follower) {
    for (int failures = 0; failures < RESTART_PATIENCE_S * 2 && caller_goes_on(follower);
         usleep(POLL_US)) {
        AUTO_JSON json_t *session = NULL;
        int result = client_call(client, &(struct api_call){"GET", follower->stream->session_path},
                                 &session, &(struct failure){0});
        if (result == 0 ? !equal(json_get_string(session, "state"), "paused")
                        : result == -EREMOTE && client->status < 500)
            return;
        failures = result < 0 ? failures + 1 : 0;
    }
}

/* Whether another try could end otherwise. A first call that reaches no daemon is not repeated. */
static bool is_passing(const struct client *client, int result, bool is_first) {
    if (result == -EREMOTE)
        return problem_has_slug(client->problem, "interrupted") || client->status == 502 ||
               (!is_first && client->status == 503);
    return result != -ECONNREFUSED || !is_first;
}

int exec_stream_follow(struct client *client, const struct exec_stream *stream,
                       struct failure *failure) {
    struct follower follower = {{on_event, &follower}, stream};
    snprintf(follower.exec_id, sizeof follower.exec_id, "%s", stream->exec_id ?: "");
    char key[64] = "Idempotency-Key: cli-";
    random_id(key + strlen(key), 27);
    for (int tries = 0, failures = 0;; tries++) {
        uint64_t before = follower.events.last_id;
        int result = *follower.exec_id ? attach(client, &follower, failure)
                                       : start(client, &follower, key, failure);
        AUTO_JSON json_t *problem = follower.problem ?: json_incref(client->problem);
        follower.problem = NULL;
        buffer_free(&follower.events.unread);
        if (follower.has_exited)
            return 0;
        if (!caller_goes_on(&follower))
            return fail(failure, -ECANCELED, "the call was given up");
        bool is_cut = problem_has_slug(problem, "interrupted");
        bool was_served = client->status == 200 && (result < 0 || is_cut);
        failures = was_served || follower.events.last_id > before ? 0 : failures + 1;
        if (!is_passing(client, result, tries == 0) || failures > RESTART_PATIENCE_S)
            return result ?: fail(failure, -EPIPE, "the guest has stopped answering");

        /* The host resumes what it has paused itself, and may be moving it. */
        const char *cause = json_get_string(problem, "cause");
        if (!follower.must_wake &&
            (follower.is_left_paused || equal(cause, "host") || equal(cause, "outage")))
            await_resume(client, &follower);
        else if (tries > 0 && !follower.must_wake)
            sleep(1);
        follower.must_wake = follower.is_left_paused = false;
    }
}
