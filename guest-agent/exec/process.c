#include "guest-agent/exec/process.h"

#include <fcntl.h>
#include <signal.h>

#include "guest-agent/exec/command.h"
#include "guest-agent/exec/spawn.h"
#include "guest-agent/exec/terminal.h"
#include "guest-agent/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

/* A killed tree gets this long to die before the exit is reported all the same. */
#define KILL_PATIENCE (5 * SECOND)
/* Half of a reply is for how processes were started, and each may take this much of that. */
#define ORIGIN_BYTES_MAX (64 * KIB)
#define LISTED_MAX 2000

struct process {
    struct link link;
    struct exec *exec;
    json_t *request;
    struct command command;
    struct output_pipe outputs[2];
    struct terminal terminal;
    struct tree_usage usage_before; /* by earlier commands in its tree */
    bool killed, has_concluded, has_passed_tree_on;
};

static struct link processes = LIST_INITIALIZER(processes);

static int open_pipes(struct process *process, struct spawn *spawn) {
    struct input_pipe *input = &process->exec->input;
    spawn->fds[STDIN_FILENO] = !input->closing || input->queued.size > 0
                                   ? input_pipe_open(input, spawn->account)
                                   : open("/dev/null", O_RDONLY | O_CLOEXEC);
    spawn->fds[STDOUT_FILENO] = output_pipe_open(&process->outputs[0], spawn->account);
    spawn->fds[STDERR_FILENO] = output_pipe_open(&process->outputs[1], spawn->account);
    return MIN(spawn->fds[STDIN_FILENO], MIN(spawn->fds[STDOUT_FILENO], spawn->fds[STDERR_FILENO]));
}

static int open_terminal(struct process *process, struct spawn *spawn, const json_t *size) {
    int result = terminal_open(&process->terminal, size, spawn->account, &spawn->fds[STDIN_FILENO]);
    if (result < 0)
        return result;
    spawn->has_terminal = true;
    return pipes_use_terminal(&process->exec->input, &process->outputs[0],
                              process->terminal.master);
}

static int start(struct exec *exec, json_t *request, struct failure *failure) {
    struct process *process = exec->work = NEW(struct process);
    *process = (struct process){.exec = exec, .terminal = NO_TERMINAL};
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++)
        process->outputs[i] = (struct output_pipe){
            .watch.fd = -1, .kind = FRAME_STDOUT + i, .unclaimed = &exec->later};
    exec->tree = tree_reuse_or_new(&process->usage_before);
    process->request = json_incref(request);
    list_append(&processes, &process->link);

    struct account account;
    if (settings_account(request, &account, failure) < 0 ||
        command_prepare(&process->command, request, exec->number, &account, failure) < 0)
        return failure->error;
    const json_t *size = json_object_get(request, "pty");
    AUTO_JSON json_t *environment = settings_environment(request, &account);
    if (size)
        json_object_update_missing_new(environment, json_pack("{s:s}", "TERM", "xterm-256color"));
    AUTO_FREE char *cwd = settings_cwd(request, &account);
    AUTO_SPAWN struct spawn spawn = {process->command.argv, environment, cwd, &account,
                                     process->exec->tree,   SPAWN_NO_FDS};
    if (json_get_bool(request, "background") && json_object_get(request, "argv"))
        spawn.start_error = &exec->start_error;
    int result = size ? open_terminal(process, &spawn, size) : open_pipes(process, &spawn);
    exec->pid = result < 0 ? fail_because(failure, result, "cannot make the command's %s",
                                          size ? "terminal" : "pipes")
                           : spawn_process(&spawn, failure);
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs) && exec->pid > 0; i++)
        process->outputs[i].history = &exec->history;
    return MIN(exec->pid, 0);
}

/* SIGKILL ends the whole process tree. Other signals go to the process group. */
static void send_signal(struct exec *exec, int signal) {
    struct process *process = exec->work;
    signal = signal == SIGNAL_TIMEOUT ? SIGKILL : signal;
    if (signal == SIGKILL) {
        process->killed = true;
        tree_kill(process->exec->tree);
    }
    kill(-exec->pid, signal);
}

static int resize(struct exec *exec, const json_t *size) {
    return terminal_resize(&((struct process *)exec->work)->terminal, size);
}

void processes_on_child(pid_t pid, int status) {
    LIST_FOR_EACH (struct process, process, &processes, link) {
        if (process->exec->pid == pid && process->exec->phase == EXEC_RUNNING)
            exec_end(process->exec, status);
    }
}

/* Children that live on may keep writing. A terminal hangs up. */
static bool conclude(struct exec *exec) {
    struct process *process = exec->work;
    if (process->has_concluded)
        return true;
    if (process->killed && !tree_is_empty(process->exec->tree) &&
        monotonic_now() < exec->ended + KILL_PATIENCE)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++)
        output_pipe_detach(&process->outputs[i]);
    if (process->outputs[0].is_terminal)
        output_pipe_close(&process->outputs[0]);
    bool is_clean = !process->killed && tree_is_empty(exec->tree);
    exec->usage = tree_measure(exec->tree);
    process->has_passed_tree_on = is_clean && tree_keep(exec->tree, exec->usage);
    exec->usage.cpu_time -= MIN(process->usage_before.cpu_time, exec->usage.cpu_time);
    return process->has_concluded = true;
}

static bool settle(struct exec *exec) {
    struct process *process = exec->work;
    bool is_open = false;
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++)
        is_open |= output_pipe_watch(&process->outputs[i]);
    if (!exec_has_exited(exec))
        return false;
    /* Not before: many programs close their end just before they exit, and would be hung up on. */
    terminal_close(&process->terminal);
    command_free(&process->command);
    if (is_open || (!process->has_passed_tree_on && !tree_remove(exec->tree)))
        return false;
    list_remove(&process->link);
    json_decref(process->request);
    free(process);
    return true;
}

const struct runner process_runner = {start, send_signal, conclude, settle, resize};

static void add_origin(json_t *item, const struct process *process, size_t *room) {
    static const char *const names[] = {"command", "login", "argv", "env", "cwd", "tag"};
    AUTO_JSON json_t *origin = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        json_object_set(origin, names[i], json_object_get(process->request, names[i]));
    size_t size = json_dumpb(origin, NULL, 0, JSON_COMPACT);
    if (size > MIN(*room, ORIGIN_BYTES_MAX))
        return;
    *room -= size;
    json_object_update(item, origin);
}

void operation_list_processes(struct connection *connection, json_t *request) {
    const char *tag = json_get_string(request, "tag");
    json_t *items = json_array();
    size_t room = AGENT_REPLY_MAX / 2;
    LIST_FOR_EACH (struct process, process, &processes, link) {
        const struct exec *exec = process->exec;
        if (exec->phase != EXEC_RUNNING || json_array_size(items) == LISTED_MAX ||
            (json_object_get(request, "pid") && json_get_integer(request, "pid") != exec->pid) ||
            (tag && !equal(tag, json_get_string(process->request, "tag"))))
            continue;
        json_t *item = json_pack("{s:s, s:i, s:b, s:I}", "id", exec->id, "pid", exec->pid,
                                 "has_terminal", process->terminal.master >= 0, "last_seen",
                                 (json_int_t)exec->history.last_seen);
        add_origin(item, process, &room);
        json_array_append_new(items, item);
    }
    connection_succeed(connection, json_pack("{s:o}", "items", items));
}
