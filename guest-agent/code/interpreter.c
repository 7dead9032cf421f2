#include "guest-agent/code/interpreter.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "guest-agent/exec/spawn.h"
#include "guest-agent/platform.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/text.h"

enum {
    EVENTS_FD = 3,
    ORDERS_FD,
    RECEIPTS_FD
};

#define LINE_MAX_BYTES (AGENT_EVENT_MAX - KIB)
/* Results leave room for an error, and both leave room for the exit. */
#define RESULTS_BUDGET (AGENT_RESULTS_MAX - 4 * MIB)
#define ERRORS_BUDGET (AGENT_RESULTS_MAX - 3 * MIB)

static struct link interpreters = LIST_INITIALIZER(interpreters);
static unsigned clones_made;

void surroundings_free(struct surroundings *surroundings) {
    json_decref(surroundings->environment);
    free(surroundings->cwd);
}

static void remember(struct interpreter *interpreter, const struct surroundings *given) {
    surroundings_free(&interpreter->surroundings);
    interpreter->surroundings = (struct surroundings){
        given->account, json_incref(given->environment), copy_string(given->cwd)};
}

static void drop_unread_input(const struct interpreter *interpreter) {
    int waiting = 0;
    AUTO_BUFFER struct buffer unread = {0};
    if (ioctl(interpreter->input, FIONREAD, &waiting) == 0 && waiting > 0)
        buffer_read(&unread, interpreter->input, waiting);
}

static void end_cell(struct interpreter *interpreter, int status) {
    struct exec *cell = interpreter->cell;
    for (size_t i = 0; i < ARRAY_SIZE(interpreter->outputs); i++)
        output_pipe_detach(&interpreter->outputs[i]);
    input_pipe_close(&cell->input);
    drop_unread_input(interpreter);
    const struct tree_usage before = interpreter->usage_before,
                            now = tree_measure(interpreter->tree);
    cell->usage = (struct tree_usage){now.cpu_time - MIN(before.cpu_time, now.cpu_time),
                                      now.oom_kills - before.oom_kills};
    exec_end(cell, status);
    interpreter->cell = NULL;
}

/* The driver waits for a result's receipt, so that no later output can overtake it. */
static void take_event(struct interpreter *interpreter, const json_t *line, size_t size) {
    const json_t *result = json_object_get(line, "result"),
                 *event = result ?: json_object_get(line, "error");
    struct exec *cell = interpreter->cell;
    interpreter->is_ready |= json_object_get(line, "ready") != NULL;
    if (!interpreter->has_served)
        json_object_update(interpreter->read_early, json_object_get(line, "read_early"));
    if (cell && json_object_get(line, "done"))
        end_cell(interpreter, W_EXITCODE(json_get_integer(line, "done") & UINT8_MAX, 0));
    if (interpreter->cell && json_is_object(event)) {
        for (size_t i = 0; i < ARRAY_SIZE(interpreter->outputs); i++)
            output_pipe_drain(&interpreter->outputs[i]);
        bool fits = size <= LINE_MAX_BYTES &&
                    interpreter->events_size + size <= (result ? RESULTS_BUDGET : ERRORS_BUDGET);
        cell->history.truncated |= !fits;
        interpreter->events_size += fits ? size + AGENT_EVENT_COST : 0;
        if (fits)
            history_add_json(&cell->history, result ? FRAME_RESULT : FRAME_ERROR, event);
    }
    if (result)
        (void)!write(interpreter->receipts, "\n", 1);
}

/* A cell can write here too, so what makes no sense is dropped. A line that is too long is taken
 * for a result, which leaves only the news that something is missing. */
static ssize_t read_events(struct interpreter *interpreter) {
    struct buffer *data = &interpreter->line;
    size_t searched = data->size;
    ssize_t count = buffer_read(data, interpreter->events.fd, AGENT_DATA_MAX);
    for (const char *end; (end = memchr(data->data + searched, '\n', data->size - searched));
         searched = 0) {
        size_t size = end - data->data + 1;
        AUTO_JSON json_t *line =
            size > LINE_MAX_BYTES ? json_pack("{s:{}}", "result")
                                  : frame_json(&(struct frame){.data = data->data, .size = size});
        buffer_consume(data, size);
        take_event(interpreter, line, size);
    }
    data->size = MIN(data->size, LINE_MAX_BYTES);
    if (count <= 0 && count != -EAGAIN)
        watch_close(&interpreter->events);
    return count;
}

static void on_events(struct watch *watch, uint32_t events) {
    read_events(CONTAINER_OF(watch, struct interpreter, events));
}

static int open_pipes(struct interpreter *interpreter, struct spawn *spawn) {
    int writer = -1, *fds = spawn->fds;
    fds[STDIN_FILENO] = pipe_open(&writer, 1, spawn->account);
    close_fd(&writer);
    interpreter->input = fcntl(fds[STDIN_FILENO], F_DUPFD_CLOEXEC, 0);
    fds[STDOUT_FILENO] = output_pipe_open(&interpreter->outputs[0], spawn->account);
    fds[STDERR_FILENO] = output_pipe_open(&interpreter->outputs[1], spawn->account);
    fds[EVENTS_FD] = pipe_open(&interpreter->events.fd, 0, spawn->account);
    fds[ORDERS_FD] = pipe_open(&interpreter->orders, 1, spawn->account);
    fds[RECEIPTS_FD] = pipe_open(&interpreter->receipts, 1, spawn->account);
    for (int i = 0; i < SPAWN_FDS; i++)
        if (fds[i] < 0)
            return fds[i];
    return mkdir(interpreter->folder, 0711) < 0 ? -errno : 0;
}

struct interpreter *interpreter_start(const struct language *language,
                                      const struct surroundings *surroundings,
                                      struct failure *failure) {
    AUTO_JSON json_t *argv = language_prepare(language, surroundings->environment, failure);
    if (!argv)
        return NULL;
    struct interpreter *interpreter = NEW(struct interpreter);
    *interpreter = (struct interpreter){
        .language = language,
        .tree = tree_new_number(),
        .outputs = {{.watch.fd = -1, .kind = FRAME_STDOUT}, {.watch.fd = -1, .kind = FRAME_STDERR}},
        .events = {.fd = -1, .ready = on_events},
        .read_early = json_object(),
        .orders = -1,
        .receipts = -1,
        .seeded_for = clones_made};
    interpreter->folder = format_string(AGENT_RUN_DIR "/interpreter-%lu", interpreter->tree);
    remember(interpreter, surroundings);
    list_append(&interpreters, &interpreter->link);

    json_array_append_new(argv, json_string(interpreter->folder));
    AUTO_SPAWN struct spawn spawn = {argv,
                                     surroundings->environment,
                                     surroundings->cwd,
                                     &surroundings->account,
                                     interpreter->tree,
                                     SPAWN_NO_FDS};
    int result = open_pipes(interpreter, &spawn);
    interpreter->pid = result < 0
                           ? fail_because(failure, result, "cannot make the interpreter's pipes")
                           : spawn_process(&spawn, failure);
    interpreter->is_dead = interpreter->is_released = interpreter->pid < 0;
    return interpreter->is_dead ? NULL : interpreter;
}

/* Each variable that differs, with its new value or null. */
static json_t *changes_to(const struct interpreter *interpreter, json_t *environment) {
    json_t *changes = json_object(), *value;
    const char *name;
    json_object_foreach (interpreter->surroundings.environment, name, value)
        if (!json_object_get(environment, name))
            json_object_set_new(changes, name, json_null());
    json_object_foreach (environment, name, value)
        if (!json_equal(value, json_object_get(interpreter->surroundings.environment, name)))
            json_object_set(changes, name, value);
    return changes;
}

bool interpreter_suits(const struct interpreter *interpreter,
                       const struct surroundings *surroundings) {
    AUTO_JSON json_t *changes = changes_to(interpreter, surroundings->environment);
    const char *name;
    json_t *value;
    json_object_foreach (changes, name, value)
        if (language_reads_early(interpreter->language, name) ||
            json_object_get(interpreter->read_early, name))
            return false;
    if (json_object_get(changes, "PATH")) {
        const struct language *language = interpreter->language;
        AUTO_FREE char *had = language_locate(language, interpreter->surroundings.environment),
                       *wanted = language_locate(language, surroundings->environment);
        if (!equal(had, wanted))
            return false;
    }
    return surroundings->account.uid == interpreter->surroundings.account.uid &&
           surroundings->account.gid == interpreter->surroundings.account.gid;
}

/* It has only what the cell asks for, or what differs from the last, so that what a cell has
 * changed for itself stays. */
static void compose_order(const struct interpreter *interpreter, const json_t *request,
                          const struct surroundings *surroundings, struct buffer *order) {
    bool stays = interpreter->has_served && !json_get_string(request, "cwd") &&
                 equal(surroundings->cwd, interpreter->surroundings.cwd);
    buffer_printf(order, "%s%s%s%c%s%c", json_get_string(request, "flags") ?: "",
                  json_get_bool(request, "describes") ? "d" : "",
                  interpreter->seeded_for == clones_made ? "" : "s", 0,
                  stays ? "" : surroundings->cwd, 0);
    AUTO_JSON json_t *changes = changes_to(interpreter, surroundings->environment);
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(request, "env"), name, value)
        json_object_set(changes, name, json_object_get(surroundings->environment, name));
    json_object_foreach (changes, name, value)
        buffer_printf(order, "%s%s%s%c", name, json_is_null(value) ? "" : "=",
                      json_string_value(value) ?: "", 0);
}

static int give_file(const struct interpreter *interpreter, const char *name, const char *data,
                     size_t size) {
    AUTO_FREE char *path = format_string("%s/%s", interpreter->folder, name);
    return account_give_file(&interpreter->surroundings.account, path, data, size);
}

/* A pipe with no writer reads as ended, and is as good as new once it has one again. */
static void open_input(const struct interpreter *interpreter, struct input_pipe *input) {
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", interpreter->input);
    input_pipe_use(input, open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    input_pipe_advance(input);
}

int interpreter_run(struct interpreter *interpreter, struct exec *exec, const json_t *request,
                    const struct surroundings *surroundings) {
    const json_t *code = json_object_get(request, "code");
    AUTO_BUFFER struct buffer order = {0};
    compose_order(interpreter, request, surroundings, &order);
    int result = give_file(interpreter, "cell", json_string_value(code), json_string_length(code))
                     ?: give_file(interpreter, "order", order.data, order.size);
    if (result < 0)
        return result;
    remember(interpreter, surroundings);
    interpreter->seeded_for = clones_made;
    interpreter->has_served |= !json_get_string(request, "flags");
    interpreter->cell = exec;
    exec->tree = interpreter->tree;
    interpreter->events_size = 0;
    interpreter->usage_before = tree_measure(interpreter->tree);
    for (size_t i = 0; i < ARRAY_SIZE(interpreter->outputs); i++)
        interpreter->outputs[i].history = &exec->history;
    if (!exec->input.closing || exec->input.queued.size > 0)
        open_input(interpreter, &exec->input);
    /* If it has just died, its death ends the cell. */
    (void)!write(interpreter->orders, "\n", 1);
    return 0;
}

void interpreter_keep_output(struct interpreter *interpreter, struct tail *unclaimed) {
    for (size_t i = 0; i < ARRAY_SIZE(interpreter->outputs); i++) {
        if (interpreter->outputs[i].unclaimed)
            output_pipe_drain(&interpreter->outputs[i]);
        interpreter->outputs[i].unclaimed = unclaimed;
    }
}

void interpreter_signal(struct interpreter *interpreter, int signal) {
    if (signal == SIGKILL)
        tree_kill(interpreter->tree);
    if (!interpreter->is_dead)
        kill(-interpreter->pid, signal);
}

void interpreter_release(struct interpreter *interpreter) {
    if (!interpreter)
        return;
    interpreter_keep_output(interpreter, NULL);
    interpreter->is_released = true;
    interpreter_signal(interpreter, SIGKILL);
}

void interpreters_on_child(pid_t pid, int status) {
    LIST_FOR_EACH (struct interpreter, interpreter, &interpreters, link) {
        if (interpreter->pid != pid || interpreter->is_dead)
            continue;
        interpreter->is_dead = true;
        if (interpreter->events.fd >= 0)
            read_events(interpreter);
        if (interpreter->cell) {
            interpreter->cell->lost_variables = true;
            end_cell(interpreter, status);
        }
    }
}

void interpreters_reseed(void) {
    clones_made++;
}

static void free_interpreter(struct interpreter *interpreter) {
    for (size_t i = 0; i < ARRAY_SIZE(interpreter->outputs); i++)
        output_pipe_close(&interpreter->outputs[i]);
    watch_close(&interpreter->events);
    buffer_free(&interpreter->line);
    json_decref(interpreter->read_early);
    close_fd(&interpreter->input);
    close_fd(&interpreter->orders);
    close_fd(&interpreter->receipts);
    remove_tree(interpreter->folder);
    free(interpreter->folder);
    surroundings_free(&interpreter->surroundings);
    list_remove(&interpreter->link);
    free(interpreter);
}

void interpreters_settle(void) {
    LIST_FOR_EACH (struct interpreter, interpreter, &interpreters, link) {
        for (size_t i = 0; i < ARRAY_SIZE(interpreter->outputs); i++)
            output_pipe_watch(&interpreter->outputs[i]);
        bool is_congested = interpreter->cell && history_is_congested(&interpreter->cell->history);
        if (interpreter->events.fd >= 0)
            watch_set(&interpreter->events, is_congested ? 0 : EPOLLIN);
        if (interpreter->is_released && interpreter->is_dead && tree_is_empty(interpreter->tree) &&
            tree_remove(interpreter->tree))
            free_interpreter(interpreter);
    }
}
