#include "guest-agent/exec/exec.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "guest-agent/exec/spawn.h"
#include "guest-agent/settings.h"

/* Of finished execs: how many are remembered, and how much output they keep between them. */
#define REMEMBERED_MAX 1000
#define REMEMBERED_OUTPUT_MAX (16 * MIB)
/* A killed tree gets this long to die before the exit is reported all the same. */
#define KILL_PATIENCE (5 * SECOND)
#define KILL_POLL (20 * MILLISECOND)

static struct link all = LIST_INITIALIZER(all);
static struct link active = LIST_INITIALIZER(active);
static uint64_t execs_made, last_foreground_end;

static void free_exec(struct exec *exec) {
    list_remove(&exec->link);
    history_free(&exec->history);
    free(exec);
}

static int open_pipes(struct exec *exec, bool has_input, struct spawn *spawn) {
    spawn->fds[0] = has_input ? input_pipe_open(&exec->input, spawn->account)
                              : open("/dev/null", O_RDONLY | O_CLOEXEC);
    int last = exec->command.reports_events ? COMMAND_EVENTS_FD : STDERR_FILENO;
    for (int fd = 1; fd <= last; fd++)
        spawn->fds[fd] = output_pipe_open(&exec->outputs[fd - 1], spawn->account);
    for (int fd = 0; fd <= last; fd++)
        if (spawn->fds[fd] < 0)
            return spawn->fds[fd];
    return 0;
}

static pid_t launch(struct exec *exec, const json_t *request, bool has_input,
                    struct failure *failure) {
    struct account account;
    if (settings_account(request, &account, failure) < 0 ||
        command_prepare(&exec->command, request, exec->number, &account, failure) < 0)
        return failure->error;

    AUTO_JSON json_t *environment = settings_environment(request, &account);
    AUTO_FREE char *cwd = settings_cwd(request);
    struct spawn spawn = {exec->command.argv, environment,  cwd,
                          &account,           exec->number, .fds = {-1, -1, -1, -1}};
    int result = open_pipes(exec, has_input, &spawn);
    pid_t pid = result < 0 ? fail_because(failure, result, "cannot make the command's pipes")
                           : spawn_process(&spawn, failure);
    for (int fd = 0; fd < SPAWN_FDS; fd++)
        close_fd(&spawn.fds[fd]);
    return pid;
}

static void release_process(struct exec *exec) {
    input_pipe_close(&exec->input);
    command_free(&exec->command);
    exec->phase = EXEC_LINGERING;
}

struct exec *exec_start(const json_t *request, struct buffer *input, struct failure *failure) {
    static const enum frame_kind kinds[] = {FRAME_STDOUT, FRAME_STDERR, FRAME_RESULT};
    struct exec *exec = NEW(struct exec);
    exec->number = ++execs_made;
    exec->input.watch.fd = -1;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        exec->outputs[i] = (struct output_pipe){.watch.fd = -1, .kind = kinds[i]};
    exec->input.queued = *input;
    *input = (struct buffer){0};
    exec->input.closing = !json_get_bool(request, "stdin_open");
    exec->started = monotonic_now();
    exec->started_wall = wall_now();
    list_append(&active, &exec->active_link);

    exec->pid = launch(exec, request, !exec->input.closing || exec->input.queued.size > 0, failure);
    if (exec->pid < 0) {
        /* It stays active, and nameless, until its tree can be removed. */
        release_process(exec);
        return NULL;
    }

    snprintf(exec->id, sizeof exec->id, "%s", json_get_string(request, "id") ?: "");
    exec->background = json_get_bool(request, "background");
    exec->pinned = json_get_bool(request, "pinned");
    uint64_t timeout = json_get_integer(request, "timeout_ms") * MILLISECOND;
    exec->deadline = timeout ? exec->started + timeout : UINT64_MAX;

    AUTO_JSON json_t *start = json_pack("{s:i}", "pid", exec->pid);
    history_init(&exec->history, json_get_integer(request, "max_output_bytes"), start);
    for (size_t i = 0; i < ARRAY_SIZE(exec->outputs); i++)
        exec->outputs[i].history = &exec->history;
    list_append(&all, &exec->link);
    return exec;
}

struct exec *exec_find(const char *id) {
    LIST_FOR_EACH (struct exec, exec, &all, link)
        if (equal(exec->id, id))
            return exec;
    return NULL;
}

const struct link *execs_all(void) {
    return &all;
}

int exec_code(const struct exec *exec) {
    return WIFSIGNALED(exec->status) ? 128 + WTERMSIG(exec->status) : WEXITSTATUS(exec->status);
}

json_t *exec_describe_exit(const struct exec *exec) {
    return json_pack("{s:i, s:i, s:b, s:b, s:b, s:I, s:I}", "exit_code", exec_code(exec), "signal",
                     WIFSIGNALED(exec->status) ? WTERMSIG(exec->status) : 0, "timed_out",
                     exec->timed_out, "oom_killed", exec->usage.ran_out_of_memory, "truncated",
                     exec->history.truncated, "duration_ms",
                     (json_int_t)((exec->ended - exec->started) / MILLISECOND), "cpu_ms",
                     (json_int_t)(exec->usage.cpu_time / MILLISECOND));
}

void exec_signal(struct exec *exec, int signal) {
    if (signal == SIGKILL) {
        exec->killed = true;
        trees->kill(exec->number);
    }
    kill(-exec->pid, signal);
}

void execs_on_child(pid_t pid, int status, uint64_t cpu_time) {
    LIST_FOR_EACH (struct exec, exec, &active, active_link) {
        if (exec->pid == pid && exec->phase == EXEC_RUNNING) {
            exec->phase = EXEC_ENDING;
            exec->status = status;
            exec->usage.cpu_time = cpu_time;
            exec->ended = monotonic_now();
        }
    }
}

static void publish_exit(struct exec *exec) {
    for (size_t i = 0; i < ARRAY_SIZE(exec->outputs); i++)
        output_pipe_drain(&exec->outputs[i]);
    history_end_output(&exec->history);
    trees->measure(exec->number, &exec->usage);

    AUTO_JSON json_t *exit = exec_describe_exit(exec);
    history_add_json(&exec->history, FRAME_EXIT, exit);
    release_process(exec);
    if (!exec->background)
        last_foreground_end = exec->ended;
}

void execs_advance(void) {
    uint64_t now = monotonic_now();
    LIST_FOR_EACH (struct exec, exec, &active, active_link) {
        input_pipe_advance(&exec->input);
        if (exec->phase == EXEC_RUNNING && now >= exec->deadline) {
            exec->deadline = UINT64_MAX;
            exec->timed_out = true;
            exec_signal(exec, SIGKILL);
        }
        if (exec->phase == EXEC_ENDING &&
            (!exec->killed || trees->is_empty(exec->number) || now >= exec->ended + KILL_PATIENCE))
            publish_exit(exec);
    }
}

/* Newest first, so that the oldest lose their output, and then their place. */
static void forget_old(size_t remembered_max) {
    size_t count = 0, output = 0;
    for (struct link *link = all.previous; link != &all;) {
        struct exec *exec = CONTAINER_OF(link, struct exec, link);
        link = link->previous;
        if (exec->phase != EXEC_FINISHED || exec->users > 0)
            continue;
        history_trim(&exec->history, AGENT_OUTPUT_WINDOW);
        output += exec->history.kept.bytes + exec->history.kept.count * KIB / 2;
        if (output > REMEMBERED_OUTPUT_MAX)
            history_trim(&exec->history, 0);
        if (++count > remembered_max && !exec->pinned)
            free_exec(exec);
    }
}

static void settle_pipes(struct exec *exec) {
    bool is_recording = !exec_has_exited(exec);
    if (is_recording)
        history_trim(&exec->history, AGENT_OUTPUT_WINDOW);
    uint32_t events = is_recording && history_is_congested(&exec->history) ? 0 : EPOLLIN;
    for (size_t i = 0; i < ARRAY_SIZE(exec->outputs); i++)
        if (exec->outputs[i].watch.fd >= 0)
            watch_set(&exec->outputs[i].watch, events);
}

static bool has_open_pipe(const struct exec *exec) {
    for (size_t i = 0; i < ARRAY_SIZE(exec->outputs); i++)
        if (exec->outputs[i].watch.fd >= 0)
            return true;
    return false;
}

uint64_t execs_settle(void) {
    uint64_t next = UINT64_MAX;
    bool any_finished = false;
    LIST_FOR_EACH (struct exec, exec, &active, active_link) {
        settle_pipes(exec);
        if (exec->phase == EXEC_RUNNING) {
            next = MIN(next, exec->deadline);
        } else if (exec->phase == EXEC_ENDING) {
            next = MIN(next, monotonic_now() + KILL_POLL);
        } else if (!has_open_pipe(exec) && trees->remove(exec->number)) {
            list_remove(&exec->active_link);
            exec->phase = EXEC_FINISHED;
            any_finished = true;
            if (exec->pid < 0)
                free(exec);
        }
    }
    if (any_finished)
        forget_old(REMEMBERED_MAX);
    return next;
}

void execs_forget_finished(void) {
    forget_old(0);
    last_foreground_end = 0;
}

uint64_t execs_last_active(void) {
    LIST_FOR_EACH (struct exec, exec, &active, active_link)
        if (!exec_has_exited(exec) && !exec->background)
            return monotonic_now();
    return last_foreground_end;
}
