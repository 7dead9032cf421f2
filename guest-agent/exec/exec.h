/* The life of an exec. The agent, not the core, holds it: that is what lets a stream resume after
 * a dropped client or a restarted daemon. */
#pragma once

#include "guest-agent/exec/artifacts.h"
#include "guest-agent/exec/pipes.h"
#include "guest-agent/exec/trees.h"

/* What a timeout sends to a runner, in place of a signal. */
#define SIGNAL_TIMEOUT 0

enum exec_phase {
    EXEC_RUNNING,
    EXEC_ENDING,    /* its work has ended, and the exit event is yet to come */
    EXEC_LINGERING, /* over, but its runner still holds something */
    EXEC_FINISHED,
};

struct exec;

/* What does an exec's work: a process of its own, or an interpreter. */
struct runner {
    /* Sets the exec's pid, and perhaps its `work`. */
    int (*start)(struct exec *exec, json_t *request, struct failure *failure);
    void (*signal)(struct exec *exec, int signal);
    /* The rest are optional. While it is ending: whether all its output is in its history. */
    bool (*conclude)(struct exec *exec);
    /* In each turn of the loop, also after a failed start: whether it has let go of `work`. */
    bool (*settle)(struct exec *exec);
    int (*resize)(struct exec *exec, const json_t *size);
};

struct exec {
    struct link link, active_link;
    char id[48];
    json_t *summary; /* the start of what it runs, on one line */
    uint64_t number;
    enum exec_phase phase;
    bool background;
    bool pinned;    /* has an idempotency key, so it is never forgotten and never runs twice */
    unsigned users; /* connections that point to it */

    const struct runner *runner;
    void *work;
    pid_t pid;
    uint64_t tree;   /* of its processes, or of its interpreter once it is that one's turn */
    json_t *refused; /* the reason for each destination; or NULL */
    uint64_t cell;   /* for a cell: its number in its context */
    int status;
    struct tree_usage usage;
    uint64_t started, started_wall, deadline, ended;
    bool timed_out, lost_variables, never_ran;
    int start_error; /* an errno, if its program is known not to have started */

    struct input_pipe input;
    struct history history;
    struct tail later;           /* what its children have written since its exit */
    struct artifacts *artifacts; /* NULL unless they were asked for */
};

/* Takes the contents of `input`. NULL on failure. */
struct exec *exec_start(const struct runner *runner, json_t *request, struct buffer *input,
                        struct failure *failure);
struct exec *exec_find(const char *id);
/* Before a reader attaches. */
void exec_collect_later_output(struct exec *exec);
/* Oldest first. */
const struct link *execs_all(void);
/* For its runner. `status` is as wait gives it. */
void exec_end(struct exec *exec, int status);

static inline bool exec_has_exited(const struct exec *exec) {
    return exec->phase >= EXEC_LINGERING;
}
int exec_code(const struct exec *exec);
/* The data of its exit event, but for its artifacts. */
json_t *exec_describe_exit(const struct exec *exec);

/* Before connections are served: enforces deadlines, feeds input, and publishes exits. */
void execs_advance(void);
/* After: tidies up. Returns when the loop must next turn, or UINT64_MAX. */
uint64_t execs_settle(void);
void execs_forget_finished(void);
/* When a foreground exec last ran, on the monotonic clock; zero if none has. */
uint64_t execs_last_active(void);
/* After a freeze, which does not count against a timeout. */
void execs_postpone(uint64_t delay);
