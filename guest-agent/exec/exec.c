#include "guest-agent/exec/exec.h"

#include <ctype.h>
#include <sys/wait.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "lib/utf8.h"

/* Of finished execs: how many are remembered, and how much output they keep between them. */
#define REMEMBERED_MAX 1000
#define REMEMBERED_OUTPUT_MAX (16 * MIB)
#define SUMMARY_BYTES_MAX 200
#define ENDING_POLL (20 * MILLISECOND)

static struct link all = LIST_INITIALIZER(all);
static struct link active = LIST_INITIALIZER(active);
static uint64_t execs_made, last_foreground_end;

static void free_exec(struct exec *exec) {
    list_remove(&exec->link);
    history_free(&exec->history);
    tail_free(&exec->later);
    json_decref(exec->summary);
    json_decref(exec->refused);
    free(exec);
}

static void linger(struct exec *exec) {
    input_pipe_close(&exec->input);
    artifacts_free(exec->artifacts);
    exec->artifacts = NULL;
    exec->phase = EXEC_LINGERING;
}

static json_t *summarise(const json_t *request) {
    const json_t *argv = json_object_get(request, "argv");
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%.*s", SUMMARY_BYTES_MAX,
                  json_get_string(request, "command") ?: json_get_string(request, "code") ?: "");
    for (size_t i = 0; i < json_array_size(argv) && text.size < SUMMARY_BYTES_MAX; i++)
        buffer_printf(&text, "%s%.*s", i ? " " : "", SUMMARY_BYTES_MAX,
                      json_string_value(json_array_get(argv, i)) ?: "");
    size_t size = MIN(text.size, SUMMARY_BYTES_MAX);
    for (size_t i = 0; i < size; i++)
        text.data[i] = iscntrl((unsigned char)text.data[i]) ? ' ' : text.data[i];
    return json_repaired(text.data, size - utf8_unfinished(text.data, size));
}

struct exec *exec_start(const struct runner *runner, json_t *request, struct buffer *input,
                        struct failure *failure) {
    struct exec *exec = NEW(struct exec);
    exec->number = ++execs_made;
    exec->runner = runner;
    exec->input = (struct input_pipe){.watch.fd = -1, .queued = *input};
    *input = (struct buffer){0};
    exec->input.closing = !json_get_bool(request, "stdin_open");
    exec->artifacts = json_get_bool(request, "artifacts") ? artifacts_begin() : NULL;
    tail_init(&exec->later, AGENT_LATE_OUTPUT_MAX);
    exec->started = monotonic_now();
    exec->started_wall = wall_now();
    list_append(&active, &exec->active_link);

    if (runner->start(exec, request, failure) < 0) {
        /* It stays active, and nameless, until its runner has let go. */
        exec->pid = -1;
        linger(exec);
        return NULL;
    }

    snprintf(exec->id, sizeof exec->id, "%s", json_get_string(request, "id") ?: "");
    exec->summary = summarise(request);
    exec->background = json_get_bool(request, "background");
    exec->pinned = json_get_bool(request, "pinned");
    uint64_t timeout = json_get_integer(request, "timeout_ms") * MILLISECOND;
    exec->deadline = timeout ? exec->started + timeout : UINT64_MAX;

    AUTO_JSON json_t *start =
        json_pack("{s:i, s:I}", "pid", exec->pid, "cell", (json_int_t)exec->cell);
    history_init(&exec->history, json_get_integer(request, "max_output_bytes"), start);
    list_append(&all, &exec->link);
    return exec;
}

struct exec *exec_find(const char *id) {
    LIST_FOR_EACH (struct exec, exec, &all, link)
        if (equal(exec->id, id))
            return exec;
    return NULL;
}

void exec_collect_later_output(struct exec *exec) {
    if (exec_has_exited(exec))
        history_add_later(&exec->history, &exec->later);
}

const struct link *execs_all(void) {
    return &all;
}

int exec_code(const struct exec *exec) {
    return WIFSIGNALED(exec->status) ? 128 + WTERMSIG(exec->status) : WEXITSTATUS(exec->status);
}

json_t *exec_describe_exit(const struct exec *exec) {
    return json_pack("{s:i, s:i, s:b, s:b, s:b, s:I, s:I, s:b, s:b}", "exit_code", exec_code(exec),
                     "signal", WIFSIGNALED(exec->status) ? WTERMSIG(exec->status) : 0, "timed_out",
                     exec->timed_out, "oom_killed", exec->usage.oom_kills > 0, "truncated",
                     exec->history.truncated, "duration_ms",
                     (json_int_t)((exec->ended - exec->started) / MILLISECOND), "cpu_ms",
                     (json_int_t)(exec->usage.cpu_time / MILLISECOND), "context_restarted",
                     exec->lost_variables, "not_run", exec->never_ran);
}

void exec_end(struct exec *exec, int status) {
    exec->phase = EXEC_ENDING;
    exec->status = status;
    exec->ended = monotonic_now();
}

static void publish_exit(struct exec *exec) {
    history_end_output(&exec->history);
    AUTO_JSON json_t *exit = exec_describe_exit(exec);
    json_object_set(exit, "refused", exec->refused);
    if (exec->artifacts)
        artifacts_describe(exec->artifacts, exit);
    history_add_json(&exec->history, FRAME_EXIT, exit);
    linger(exec);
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
            exec->runner->signal(exec, SIGNAL_TIMEOUT);
        }
        if (exec->phase == EXEC_ENDING &&
            (!exec->runner->conclude || exec->runner->conclude(exec)) &&
            (!exec->artifacts || artifacts_search(exec->artifacts)))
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
        exec_collect_later_output(exec);
        history_trim(&exec->history, AGENT_OUTPUT_WINDOW);
        output += exec->history.kept.bytes + exec->history.kept.count * KIB / 2;
        if (output > REMEMBERED_OUTPUT_MAX)
            history_trim(&exec->history, 0);
        if (++count > remembered_max && !exec->pinned)
            free_exec(exec);
    }
}

uint64_t execs_settle(void) {
    uint64_t next = UINT64_MAX;
    bool any_finished = false;
    LIST_FOR_EACH (struct exec, exec, &active, active_link) {
        if (exec->pid >= 0)
            history_trim(&exec->history, AGENT_OUTPUT_WINDOW);
        bool is_free = !exec->runner->settle || exec->runner->settle(exec);
        if (exec->phase == EXEC_RUNNING) {
            next = MIN(next, exec->deadline);
        } else if (exec->phase == EXEC_ENDING) {
            next = MIN(next, monotonic_now() + (exec->artifacts ? 0 : ENDING_POLL));
        } else if (is_free) {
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

void execs_postpone(uint64_t delay) {
    LIST_FOR_EACH (struct exec, exec, &active, active_link) {
        if (exec->phase != EXEC_RUNNING)
            continue;
        exec->started += delay;
        exec->deadline += exec->deadline == UINT64_MAX ? 0 : delay;
    }
}
