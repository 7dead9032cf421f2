/* Starting an exec exactly once, and following it to its exit: through a dropped connection, a
 * pause, a move to another host and a restart of the daemon. */
#pragma once

#include "cli/client.h"

struct exec_stream {
    const char *session_path;
    json_t *body;
    const char *negotiable; /* as in an api_call */
    /* Its first event is "start", with the "exec_id". */
    void (*on_event)(void *userdata, const char *name, const json_t *data);
    bool (*goes_on)(void *userdata); /* optional, as in an api_call */
    void *userdata;
    const char *exec_id; /* of one that has begun, in place of `body` */
};

/* Succeeds once the exit event has come. */
int exec_stream_follow(struct client *client, const struct exec_stream *stream,
                       struct failure *failure);
