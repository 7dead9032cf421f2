/* How a family of routes is spoken. Ours is one; E2B's SDKs have others. Tenants, policy and the
 * audit are the same under each. */
#pragma once

#include "core/http/server/exec_events.h"
#include "core/http/server/request.h"
#include "core/session/description.h"

/* How the events of an exec or of a watch are written. Each appends to `text`. */
struct event_format {
    const char *type;
    void (*exec_event)(struct request *request, const struct exec_event *event,
                       struct buffer *text);
    /* `change` is the agent's, with a known "type"; or NULL, for the start of the watch. */
    void (*change)(struct request *request, uint64_t sequence, const json_t *change,
                   struct buffer *text);
    void (*keep_alive)(struct request *request, struct buffer *text);
    /* `problem` is NULL unless it ends early. Returns false to break the connection instead. */
    bool (*end)(struct request *request, uint64_t sequence, const json_t *problem,
                struct buffer *text);
    /* Optional: what comes before an exec's first event. */
    void (*opening)(struct request *request, struct buffer *text);
    /* Tells of a pause. A format that cannot has its execs picked up for it after one. */
    void (*paused)(struct request *request, uint64_t sequence, struct buffer *text);
    bool stops_with_client; /* an exec is interrupted when its client leaves */
};

struct dialect {
    const char *name;
    /* Returns what is wrong with the request's credential, or NULL. */
    const char *(*find_token)(const struct request *request, struct token **ret_token);
    /* Sends the error. Takes the reference. */
    void (*send_problem)(struct request *request, json_t *problem);
    /* Names the session, in place of a first parameter in the path. */
    const char *session_header;
    /* Optional: narrows a body's `data` and `size` to the JSON in it. */
    int (*unwrap)(struct buffer *body, struct failure *failure);
    const struct event_format *events;
    /* Optional, for a credential that only the session's host can check. find_token gives the
     * visitor's token, and this the one that the request stands for, or NULL. */
    struct token *(*admit)(const struct request *request, const struct session *session);
};
