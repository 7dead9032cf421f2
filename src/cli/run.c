/* run, exec and shell. */
#include <stdlib.h>

#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/sessions.h"
#include "cli/table.h"
#include "lib/io.h"
#include "lib/text.h"

#define TIMEOUT_DEFAULT_S 600
#define SHELL_SESSION_S 3600
/* The session outlasts the command, so that a timeout is reported as the command's. */
#define SESSION_MARGIN_S 30
#define CELL_BYTES_MAX (4 * MIB)
#define LOGIN_SHELL "if [ -x /bin/bash ]; then exec /bin/bash -l; else exec /bin/sh -l; fi"

static int add_program(char **words, json_t *exec, struct failure *failure) {
    json_t *argv = json_array();
    json_object_set_new(exec, "argv", argv);
    for (int i = 0; words[i]; i++)
        if (json_array_append_new(argv, json_string(words[i])) < 0)
            return fail(failure, -EINVAL, "argument %d is not UTF-8", i + 1);
    return *words ? 0 : fail(failure, -EINVAL, "name a program, or give --language for a cell");
}

static int add_cell(const struct invocation *invocation, char **words, json_t *exec,
                    struct failure *failure) {
    if (words[0] && words[1])
        return fail(failure, -EINVAL, "with --language, give the code as one argument");
    AUTO_BUFFER struct buffer input = {0};
    int result = !words[0] || equal(words[0], "-") ? read_file(NULL, CELL_BYTES_MAX, &input) : 0;
    if (result < 0)
        return fail_because(failure, result, "cannot read a cell of up to 4 MiB");
    const char *code = input.data ?: words[0];
    json_t *fields = json_pack(
        "{s:s, s:s, s:s*}", "code", after_prefix(code, "\xef\xbb\xbf") ?: code, "language",
        option_of(invocation, "language"), "context", option_of(invocation, "context"));
    return json_object_update_new(exec, fields) < 0 || (input.data && strlen(code) < input.size)
               ? fail(failure, -EINVAL, "the cell is not text in UTF-8")
               : 0;
}

static int add_work(const struct invocation *invocation, char **words, json_t *exec,
                    struct failure *failure) {
    if (option_of(invocation, "language"))
        return add_cell(invocation, words, exec, failure);
    return option_of(invocation, "context") || option_of(invocation, "save")
               ? fail(failure, -EINVAL, "--context and --save go with --language")
               : add_program(words, exec, failure);
}

/* With no words, a login shell. `timeout` comes as the default, of which zero is none. NULL on
 * failure. */
static json_t *plan_exec(const struct invocation *invocation, char **words, uint64_t *timeout,
                         struct failure *failure) {
    AUTO_JSON json_t *variables = option_pairs(invocation, "env", failure);
    if (!variables || option_seconds(invocation, "timeout", timeout, failure) < 0)
        return NULL;
    bool has_pty = !words || option_of(invocation, "tty");
    AUTO_JSON json_t *exec =
        json_pack("{s:O, s:s*, s:s*, s:o*, s:s*, s:o*, s:b, s:b, s:I}", "env", variables, "cwd",
                  option_of(invocation, "cwd"), "user", option_of(invocation, "user"), "pty",
                  has_pty ? terminal_size() : NULL, "command", words ? NULL : LOGIN_SHELL,
                  "timeout_s", *timeout ? json_integer((json_int_t)*timeout) : NULL, "background",
                  !*timeout, "stdin_open", true, "max_output_bytes", (json_int_t)GIB);
    return words && add_work(invocation, words, exec, failure) < 0 ? NULL : json_incref(exec);
}

static int run_in_new_session(struct invocation *invocation, char **words, uint64_t timeout,
                              struct failure *failure) {
    AUTO_JSON json_t *session = session_from_options(invocation, failure);
    AUTO_JSON json_t *exec = session ? plan_exec(invocation, words, &timeout, failure) : NULL;
    if (!exec)
        return failure->error;
    json_object_set_new(session, "timeout_s", json_integer((json_int_t)timeout + SESSION_MARGIN_S));
    follow(&invocation->client,
           &(struct following){session, NULL, exec, invocation->wants_json,
                               !option_of(invocation, "timeout"), option_of(invocation, "save")});
}

static int run_in_session(struct invocation *invocation, char **words, uint64_t timeout,
                          struct failure *failure) {
    AUTO_JSON json_t *exec = plan_exec(invocation, words, &timeout, failure);
    if (!exec)
        return failure->error;
    follow(&invocation->client,
           &(struct following){NULL, invocation->arguments[0], exec, invocation->wants_json,
                               !option_of(invocation, "timeout"), option_of(invocation, "save")});
}

static int run(struct invocation *invocation, struct failure *failure) {
    return run_in_new_session(invocation, invocation->arguments, TIMEOUT_DEFAULT_S, failure);
}

static int start_in_background(struct invocation *invocation, struct failure *failure) {
    if (option_of(invocation, "save"))
        return fail(failure, -EINVAL, "--save needs a cell that is not in the background");
    AUTO_JSON json_t *exec =
        plan_exec(invocation, invocation->arguments + 1, &(uint64_t){0}, failure);
    AUTO_JSON json_t *accepted = NULL;
    json_object_del(exec, "stdin_open");
    json_object_del(exec, "max_output_bytes");
    json_object_set_new(exec, "background", json_true());
    if (!exec || call_with_arguments(invocation,
                                     (struct api_call){"POST", "/v1/sessions/*/exec", .json = exec},
                                     &accepted, failure) < 0)
        return failure->error;
    if (json_get_string(accepted, "start_error"))
        return fail(failure, -ENOEXEC, "%s", json_get_string(accepted, "start_error"));
    if (invocation->wants_json)
        print_json(accepted, true);
    else
        puts(json_get_string(accepted, "exec_id") ?: "");
    return 0;
}

static int exec(struct invocation *invocation, struct failure *failure) {
    return option_of(invocation, "background")
               ? start_in_background(invocation, failure)
               : run_in_session(invocation, invocation->arguments + 1, TIMEOUT_DEFAULT_S, failure);
}

static int shell(struct invocation *invocation, struct failure *failure) {
    if (!invocation->arguments[0])
        return run_in_new_session(invocation, NULL, SHELL_SESSION_S, failure);
    for (const struct flag *flag = session_flags; flag->name; flag++)
        if (option_of(invocation, flag->name))
            return fail(failure, -EINVAL, "--%s is for a new session; name none", flag->name);
    return run_in_session(invocation, NULL, 0, failure);
}

static const struct flag process_flags[] = {
    {"user", "NAME", "user, or root.", 'u'},
    {"env", "NAME=VALUE", "May be repeated.", 'e'},
    {"cwd", "PATH", "Where it starts; /workspace.", 'w'},
    {"timeout", "TIME",
     "Such as 90s, 5m or 2h; 10m. For a shell, 1h, or in a session its whole life."},
    {"interactive", NULL, "Changes nothing: standard input is always passed on.", 'i'},
    {0},
};

#define TTY_FLAG \
    { "tty", NULL, "Give it this terminal.", 't' }
#define LANGUAGE_FLAG                                                                          \
    {                                                                                          \
        "language", "NAME",                                                                    \
            "The argument is a cell of python, javascript, typescript, java, r or bash; with " \
            "none or -, standard input is."                                                    \
    }
#define SAVE_FLAG \
    { "save", "FOLDER", "Keep a cell's charts there, as chart-1.png and so on." }

static const struct flag run_flags[] = {
    TTY_FLAG,  LANGUAGE_FLAG,
    SAVE_FLAG, {"rm", NULL, "Changes nothing: the session is always deleted."},
    {0},
};

static const struct flag exec_flags[] = {
    TTY_FLAG,
    LANGUAGE_FLAG,
    SAVE_FLAG,
    {"context", "NAME", "For a cell: a separate interpreter."},
    {"background", NULL, "Print the exec's id, and leave it running.", 'd'},
    {0},
};

const struct verb run_verbs[] = {
    {"run",
     NULL,
     "[--] PROGRAM [ARGUMENT]...",
     "Run one program in a new session.\nIts input, output and exit code are passed on, and then "
     "the session is deleted.",
     "mayfly run -- python3 -c 'print(6 * 7)'\nmayfly run --image shell -- sort < names.txt",
     0,
     ANY_NUMBER,
     run,
     {session_flags, process_flags, run_flags},
     .program_at = 1},
    {"exec",
     NULL,
     "SESSION [--] PROGRAM [ARGUMENT]...",
     "Run a program, or a cell, in a session.\nIts input, output and exit code are passed on. A "
     "cell's variables stay for the next.",
     "mayfly exec $id -- ls -l\nmayfly exec $id --language python 'x = 6 * 7; x'\nmayfly exec $id "
     "--language python --save charts < plot.py",
     1,
     ANY_NUMBER,
     exec,
     {process_flags, exec_flags},
     .program_at = 2},
    {"shell",
     NULL,
     "[SESSION]",
     "Open a terminal in a session, or in a new one.\nA new one is deleted when the shell ends.",
     "mayfly shell --image python-ds\nmayfly shell $id --user root",
     0,
     1,
     shell,
     {session_flags, process_flags}},
    {0},
};
