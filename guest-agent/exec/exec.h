/* The life of an exec. The agent, not the core, holds it: that is what lets a stream resume after
 * a dropped client or a restarted daemon. */
#pragma once

#include "guest-agent/exec/command.h"
#include "guest-agent/exec/pipes.h"
#include "guest-agent/exec/trees.h"

enum exec_phase {
    EXEC_RUNNING,
    EXEC_ENDING,    /* its own process has ended, and the exit event is yet to come */
    EXEC_LINGERING, /* over, but for children that live on in its tree or hold its pipes */
    EXEC_FINISHED,
};

struct exec {
    struct link link, active_link;
    char id[48];
    uint64_t number;
    enum exec_phase phase;
    bool background;
    bool pinned;    /* has an idempotency key, so it is never forgotten and never runs twice */
    unsigned users; /* connections that point to it */

    pid_t pid;
    int status;
    struct tree_usage usage;
    uint64_t started, started_wall, deadline, ended;
    bool timed_out, killed;

    struct command command;
    struct input_pipe input;
    struct output_pipe outputs[3];
    struct history history;
};

/* Takes the contents of `input`. NULL on failure. */
struct exec *exec_start(const json_t *request, struct buffer *input, struct failure *failure);
struct exec *exec_find(const char *id);
/* Oldest first. */
const struct link *execs_all(void);

static inline bool exec_has_exited(const struct exec *exec) {
    return exec->phase >= EXEC_LINGERING;
}
int exec_code(const struct exec *exec);
/* The data of its exit event. */
json_t *exec_describe_exit(const struct exec *exec);
/* SIGKILL ends the whole process tree. Other signals go to the process group. */
void exec_signal(struct exec *exec, int signal);

void execs_on_child(pid_t pid, int status, uint64_t cpu_time);
/* Before connections are served: enforces deadlines, feeds input, and publishes exits. */
void execs_advance(void);
/* After: tidies up. Returns when the loop must next turn, or UINT64_MAX. */
uint64_t execs_settle(void);
void execs_forget_finished(void);
/* When a foreground exec last ran, on the monotonic clock; zero if none has. */
uint64_t execs_last_active(void);
