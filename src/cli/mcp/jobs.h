/* Each call of a tool has a thread, so that it can be cancelled, and pings are answered meanwhile.
 */
#pragma once

#include "cli/mcp/tools.h"
#include "lib/list.h"

/* Its owner fills in all but the link. */
struct job {
    json_t *message;
    const char *conversation; /* in which the message's id is unique; or NULL */
    struct tool_call call;
    /* The last call, on the job's thread. Takes the response, which is NULL if it was cancelled. */
    void (*done)(struct job *job, json_t *response);
    struct link link;
};

/* Returns false if `most` are running already. */
bool job_start(struct job *job, size_t most);
/* Does what the message says, if it is a cancellation. */
void jobs_note(const json_t *message, const char *conversation);
void jobs_await_all(void);
