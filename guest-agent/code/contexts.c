#include "guest-agent/code/contexts.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "guest-agent/code/interpreter.h"
#include "guest-agent/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

/* An interrupt is repeated, since a driver ignores one that comes just before its cell. */
#define INTERRUPT_PERIOD SECOND
#define INTERRUPTS_BEFORE_KILL 5

struct context {
    struct link link;
    char *name;
    char *cwd; /* for a cell that names none; NULL unless it was opened ahead */
    const struct language *language;
    struct account account;
    struct interpreter *interpreter; /* NULL until the next cell needs one */
    struct link cells;               /* the first may be running */
    struct tail unclaimed;           /* what was written since the last cell */
    uint64_t created, cells_run;
    bool has_variables, owes_notice; /* of their loss */
};

struct cell {
    struct link link;
    struct exec *exec;
    struct context *context;
    json_t *request;
    struct surroundings surroundings;
    bool has_begun;
    unsigned interrupts;
    uint64_t next_interrupt; /* zero unless it has timed out */
};

static struct link contexts = LIST_INITIALIZER(contexts);
static size_t count;

static struct context *find_context(const char *name) {
    LIST_FOR_EACH (struct context, context, &contexts, link)
        if (equal(context->name, name))
            return context;
    return NULL;
}

static void drop_interpreter(struct context *context) {
    interpreter_release(context->interpreter);
    context->interpreter = NULL;
    context->has_variables = false;
}

static void free_cell(struct cell *cell) {
    cell->exec->work = NULL;
    list_remove(&cell->link);
    json_decref(cell->request);
    surroundings_free(&cell->surroundings);
    free(cell);
}

static void free_context(struct context *context) {
    drop_interpreter(context);
    list_remove(&context->link);
    tail_free(&context->unclaimed);
    free(context->name);
    free(context->cwd);
    free(context);
    count--;
}

/* One that no tenant's cell has used yet is replaced if it cannot become what the cell expects. */
static int provide_interpreter(struct context *context, const struct surroundings *surroundings,
                               struct failure *failure) {
    const struct interpreter *present = context->interpreter;
    if (present && (present->is_dead || (!context->has_variables && !present->cell &&
                                         !interpreter_suits(present, surroundings)))) {
        context->owes_notice |= context->has_variables;
        drop_interpreter(context);
    }
    context->interpreter =
        context->interpreter ?: interpreter_start(context->language, surroundings, failure);
    return context->interpreter ? 0 : failure->error;
}

/* Each user has a default context for each language. */
static char *context_name(const json_t *request, const struct account *account) {
    struct failure unused;
    struct account usual;
    const char *language = json_get_string(request, "language") ?: "python";
    if (json_get_string(request, "context") || json_get_string(request, "flags") ||
        (settings_account(NULL, &usual, &unused) == 0 && usual.uid == account->uid))
        return copy_string(json_get_string(request, "context") ?: language);
    return format_string("%s.%u", language, account->uid);
}

static struct context *context_for(const json_t *request, const struct account *account,
                                   struct failure *failure) {
    AUTO_FREE char *name = context_name(request, account);
    struct context *context = find_context(name);
    const struct language *language = language_find(json_get_string(request, "language"));
    const struct language *fixed = context ? context->language : language_find(name);
    if (language && fixed && language != fixed) {
        fail(failure, -EINVAL, "\"context\": %s is for %s", name, fixed->name);
    } else if (context && context->cells_run > 0 && json_get_string(request, "user") &&
               context->account.uid != account->uid) {
        fail(failure, -EINVAL, "\"context\": %s runs as %s", name, context->account.name);
    } else if (!context && json_get_bool(request, "needs_context")) {
        fail(failure, -ENOENT, "this session has no such context");
    } else if (!context && count == AGENT_CONTEXTS_MAX) {
        fail(failure, -EBUSY, "a session may have %d contexts; delete some first",
             AGENT_CONTEXTS_MAX);
    } else {
        if (!context) {
            context = NEW(struct context);
            *context = (struct context){.name = copy_string(name), .language = language ?: fixed ?: language_find("python")};
            tail_init(&context->unclaimed, AGENT_LATE_OUTPUT_MAX);
            list_init(&context->cells);
            list_append(&contexts, &context->link);
            count++;
        }
        if (context->cells_run == 0) {
            context->account = *account;
            context->created = wall_now();
        }
        return context;
    }
    return NULL;
}

/* A path to free, or NULL. */
static char *find_cwd(const json_t *request, const struct account *account,
                      struct failure *failure) {
    const struct context *named = find_context(json_get_string(request, "context"));
    char *cwd = named && named->cwd && !json_get_string(request, "cwd")
                    ? copy_string(named->cwd)
                    : settings_cwd(request, account);
    struct stat status;
    if (stat(cwd, &status) == 0 && (errno = ENOTDIR, S_ISDIR(status.st_mode)))
        return cwd;
    fail(failure, -EINVAL, "\"cwd\": cannot enter %.400s: %s", cwd, strerror(errno));
    free(cwd);
    return NULL;
}

static int start(struct exec *exec, json_t *request, struct failure *failure) {
    struct account account;
    AUTO_FREE char *cwd = settings_account(request, &account, failure) < 0
                              ? NULL
                              : find_cwd(request, &account, failure);
    struct context *context = cwd ? context_for(request, &account, failure) : NULL;
    if (!context)
        return failure->error;

    struct cell *cell = exec->work = NEW(struct cell);
    *cell = (struct cell){.exec = exec,
                          .context = context,
                          .request = json_incref(request),
                          .surroundings = {context->account,
                                           settings_environment(request, &context->account),
                                           copy_string(cwd)}};
    bool is_next = list_is_empty(&context->cells);
    list_append(&context->cells, &cell->link);
    if (is_next && provide_interpreter(context, &cell->surroundings, failure) < 0) {
        free_cell(cell);
        if (context->cells_run == 0 && !context->cwd)
            free_context(context);
        return failure->error;
    }
    context->cells_run += !json_get_string(request, "flags");
    exec->cell = context->cells_run;
    exec->pid = context->interpreter ? context->interpreter->pid : 0;
    return 0;
}

/* For one that still waits its turn. */
static void cancel(struct cell *cell, int status, const char *why) {
    AUTO_FREE char *text =
        format_string("the cell never ran: %s while it waited for an earlier cell", why);
    AUTO_JSON json_t *error = json_pack("{s:s, s:s, s:s+}", "name", "CellNotRun", "value", text,
                                        "traceback", "CellNotRun: ", text);
    history_add_json(&cell->exec->history, FRAME_ERROR, error);
    cell->exec->never_ran = true;
    exec_end(cell->exec, status);
    free_cell(cell);
}

static void send_signal(struct exec *exec, int signal) {
    struct cell *cell = exec->work;
    if (!cell)
        return;
    if (!cell->has_begun && signal == SIGNAL_TIMEOUT)
        cancel(cell, W_EXITCODE(EXIT_FAILURE, 0), "it timed out");
    else if (!cell->has_begun)
        cancel(cell, W_EXITCODE(0, signal), "it got a signal");
    else if (signal == SIGNAL_TIMEOUT)
        cell->next_interrupt = monotonic_now();
    else if (cell->context->interpreter)
        interpreter_signal(cell->context->interpreter, signal);
}

/* It has started, so a failure can only be its result. */
static void begin(struct cell *cell) {
    struct context *context = cell->context;
    struct failure failure;
    int result = provide_interpreter(context, &cell->surroundings, &failure);
    if (result == 0 && !json_get_string(cell->request, "flags")) {
        interpreter_keep_output(context->interpreter, &context->unclaimed);
        history_add_earlier(&cell->exec->history, &context->unclaimed);
    }
    if (result == 0 && (result = interpreter_run(context->interpreter, cell->exec, cell->request,
                                                 &cell->surroundings)) < 0)
        fail_because(&failure, result, "cannot store the cell");
    cell->has_begun = true;
    cell->exec->lost_variables = context->owes_notice;
    context->owes_notice = false;
    context->has_variables |= result == 0 && !json_get_string(cell->request, "flags");
    if (result < 0) {
        history_add_output(&cell->exec->history, FRAME_STDERR, failure.text, strlen(failure.text));
        exec_end(cell->exec, W_EXITCODE(EXIT_FAILURE, 0));
    }
}

/* An interpreter that is still starting would die of an interrupt. */
static void interrupt(struct cell *cell) {
    struct interpreter *interpreter = cell->context->interpreter;
    cell->next_interrupt = monotonic_now() + INTERRUPT_PERIOD;
    if (interpreter && ++cell->interrupts > INTERRUPTS_BEFORE_KILL)
        interpreter_signal(interpreter, SIGKILL);
    else if (interpreter && interpreter->is_ready)
        interpreter_signal(interpreter, SIGINT);
}

static uint64_t advance(struct context *context) {
    for (struct cell *cell; (cell = LIST_FIRST(&context->cells, struct cell, link));
         free_cell(cell)) {
        if (!cell->has_begun)
            begin(cell);
        if (cell->exec->phase == EXEC_RUNNING) {
            if (cell->next_interrupt && monotonic_now() >= cell->next_interrupt)
                interrupt(cell);
            return cell->next_interrupt ?: UINT64_MAX;
        }
        /* This cell has told of the loss. */
        if (cell->exec->lost_variables && context->interpreter && context->interpreter->is_dead)
            drop_interpreter(context);
    }
    return UINT64_MAX;
}

uint64_t contexts_advance(void) {
    uint64_t next = UINT64_MAX;
    LIST_FOR_EACH (struct context, context, &contexts, link) {
        uint64_t due = advance(context);
        next = MIN(next, due);
    }
    return next;
}

/* A cell points to its exec, so that must last as long as the cell. */
static bool conclude(struct exec *exec) {
    contexts_advance();
    return true;
}

const struct runner cell_runner = {start, send_signal, conclude};

static json_t *describe(const struct context *context, const json_t *request) {
    AUTO_FREE char *usual_cwd = settings_cwd(request, &context->account);
    return json_pack("{s:s, s:s, s:o, s:o, s:b, s:I, s:I}", "name", context->name, "language",
                     context->language->name, "user", json_repaired_string(context->account.name),
                     "cwd", json_repaired_string(context->cwd ?: usual_cwd), "is_busy",
                     !list_is_empty(&context->cells), "cells", (json_int_t)context->cells_run,
                     "created_us", (json_int_t)context->created);
}

/* Its interpreter starts with its first cell. */
static struct context *open_context(const json_t *request, struct failure *failure) {
    struct account account;
    if (settings_account(request, &account, failure) < 0)
        return NULL;
    AUTO_FREE char *cwd = find_cwd(request, &account, failure);
    AUTO_JSON json_t *environment = settings_environment(request, &account);
    const struct language *language =
        language_find(json_get_string(request, "language")) ?: language_find("python");
    AUTO_JSON json_t *program = cwd ? language_prepare(language, environment, failure) : NULL;
    struct context *context = program ? context_for(request, &account, failure) : NULL;
    if (context && !context->cwd)
        context->cwd = copy_string(cwd);
    return context;
}

void operation_open_context(struct connection *connection, json_t *request) {
    struct failure failure;
    const struct context *context = open_context(request, &failure);
    if (context)
        connection_succeed(connection, describe(context, request));
    else
        connection_refuse(connection, &failure);
}

/* Python's, if the image has that. */
static void open_default_context(const json_t *request) {
    struct failure unused;
    struct account account;
    if (settings_account(NULL, &account, &unused) < 0)
        return;
    AUTO_JSON json_t *environment = settings_environment(request, &account);
    AUTO_FREE char *program = language_locate(language_find("python"), environment);
    if (program)
        context_for(request, &account, &unused);
}

void operation_list_contexts(struct connection *connection, json_t *request) {
    if (json_get_bool(request, "with_default"))
        open_default_context(request);
    json_t *items = json_array();
    LIST_FOR_EACH (struct context, context, &contexts, link)
        json_array_append_new(items, describe(context, request));
    connection_succeed(connection, json_pack("{s:o}", "items", items));
}

/* A running cell ends with its interpreter, and those that wait end with it. */
static void end_context(struct context *context, bool keeps_name) {
    LIST_FOR_EACH (struct cell, cell, &context->cells, link) {
        if (cell->has_begun) {
            free_cell(cell);
            continue;
        }
        cell->exec->lost_variables = true;
        cancel(cell, W_EXITCODE(0, SIGKILL), "its context was ended");
    }
    context->owes_notice = false;
    (keeps_name ? drop_interpreter : free_context)(context);
}

void operation_end_context(struct connection *connection, json_t *request) {
    const char *name = json_get_string(request, "name");
    if (name && !find_context(name)) {
        struct failure failure;
        fail(&failure, -ENOENT, "this session has no such context");
        connection_refuse(connection, &failure);
        return;
    }
    LIST_FOR_EACH (struct context, context, &contexts, link)
        if (!name || equal(context->name, name))
            end_context(context, json_get_bool(request, "restart"));
    connection_succeed(connection, json_object());
}
