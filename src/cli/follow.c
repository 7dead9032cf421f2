/* Three threads: the main one follows the exec's events, one feeds it standard input, and one
 * passes on signals. */
#include "cli/follow.h"

#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "cli/event_stream.h"
#include "cli/exec_stream.h"
#include "cli/outcome.h"
#include "cli/signals.h"
#include "cli/table.h"
#include "cli/verb.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

#define INPUT_PIECE MIB
#define END_OF_TYPING '\004'

static struct {
    struct following plan;
    bool has_pty, has_lost_chart;
    /* Each is set once, and then read by the other threads. */
    char *_Atomic session_path, *_Atomic exec_path;
    _Atomic int status; /* -1 until the exit event */
    struct termios cooked;
    _Atomic bool is_raw;
    json_t *report;
    struct buffer outputs[2]; /* for the report */
} run = {.status = -1};

json_t *terminal_size(void) {
    struct winsize window = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &window);
    return json_pack("{s:i, s:i}", "rows", window.ws_row ?: 24, "cols", window.ws_col ?: 80);
}

static void lend_terminal(void) {
    if (tcgetattr(STDIN_FILENO, &run.cooked) < 0)
        return;
    struct termios raw = run.cooked;
    cfmakeraw(&raw);
    run.is_raw = true;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

static void take_terminal_back(void) {
    if (run.is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &run.cooked);
}

static int call_exec(struct client *client, const char *route, struct api_call call,
                     struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/%s", run.exec_path, route);
    call.path = path;
    return client_call(client, &call, NULL, failure);
}

/* With a connection of its own, for any thread. Takes the reference to `body`. */
static int post_to_exec(const char *route, json_t *body) {
    struct client client;
    struct failure failure;
    AUTO_JSON json_t *owned = body;
    if (!run.exec_path || client_open(&client, &failure) < 0)
        return -ENOENT;
    int result = call_exec(&client, route, (struct api_call){"POST", .json = owned}, &failure);
    client_close(&client);
    return result;
}

/* Leaves nothing running. */
static _Noreturn void leave(int status) {
    struct client client;
    struct failure failure;
    take_terminal_back();
    if (!run.plan.session && run.status < 0)
        post_to_exec("signal", json_pack("{s:i}", "signal", run.has_pty ? SIGHUP : SIGKILL));
    if (run.plan.session && run.session_path &&
        (client_open(&client, &failure) < 0 ||
         client_call(&client, &(struct api_call){"DELETE", run.session_path}, NULL, &failure) < 0))
        log_warning("the session lives on until its timeout: %s", failure.text);
    _exit(status);
}

static bool is_refusal(const struct client *client, int result) {
    return result == -EREMOTE && !problem_has_slug(client->problem, "interrupted");
}

/* It is sent again as long as none of it can have arrived. The end alone may arrive twice. */
static int send_piece(struct client *client, const char *piece, size_t size,
                      struct failure *failure) {
    for (int tries = 0;; tries++, sleep(1)) {
        int result = call_exec(client, size > 0 ? "stdin" : "stdin?close=true",
                               (struct api_call){"POST", .data = piece, .size = size}, failure);
        if (result == 0 || is_refusal(client, result) || tries == RESTART_PATIENCE_S ||
            (size > 0 && result != -ECONNREFUSED))
            return result;
    }
}

/* A refusal means that the command has ended, or has closed its input. */
static void *feed_input(void *unused) {
    struct client client;
    struct failure failure;
    AUTO_FREE char *piece = allocate(INPUT_PIECE);
    int result = client_open(&client, &failure);
    for (ssize_t size = 1; size > 0 && result == 0;) {
        size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, piece, INPUT_PIECE));
        bool is_typed_end = size <= 0 && run.has_pty;
        if (is_typed_end)
            *piece = END_OF_TYPING;
        result = send_piece(&client, piece, is_typed_end ? 1 : MAX(size, 0), &failure);
    }
    if (result < 0 && !is_refusal(&client, result)) {
        take_terminal_back();
        log_error("cannot send the input: %s", failure.text);
        leave(EXIT_MAYFLY_FAILED);
    }
    return NULL;
}

/* The first signal goes to the command. A second, or one before it has started, ends it all. So
 * does any to a terminal's, which gets its interrupts as keys. */
static void *pass_signals(void *signals) {
    int signal = 0;
    for (bool is_first = !run.has_pty; sigwait(signals, &signal) == 0;) {
        if (signal == SIGWINCH)
            post_to_exec("resize", terminal_size());
        else if (is_first && post_to_exec("signal", json_pack("{s:i}", "signal", signal)) == 0)
            is_first = false;
        else
            break;
    }
    leave(128 + signal);
}

static void require_thread(bool has_started) {
    if (has_started)
        return;
    log_error("cannot start a thread");
    leave(EXIT_MAYFLY_FAILED);
}

static void write_output(int fd, const char *data, size_t size) {
    int result = write_all(fd, data, size);
    if (result == -EPIPE)
        leave(128 + SIGPIPE);
    if (result < 0) {
        log_error("cannot write the output: %s", strerror(-result));
        leave(EXIT_MAYFLY_FAILED);
    }
}

static void write_line(int fd, const char *text) {
    AUTO_FREE char *line =
        format_string("%s%s", text, *text && text[strlen(text) - 1] != '\n' ? "\n" : "");
    if (!run.plan.wants_json)
        write_output(fd, line, strlen(line));
}

static void print_report(const json_t *exit) {
    json_object_update(run.report, (json_t *)exit);
    json_object_set_new(run.report, "stdout",
                        json_repaired(run.outputs[0].data ?: "", run.outputs[0].size));
    json_object_set_new(run.report, "stderr",
                        json_repaired(run.outputs[1].data ?: "", run.outputs[1].size));
    print_json(run.report, true);
    fflush(stdout);
}

static void on_exit_event(const json_t *data) {
    take_terminal_back();
    if (run.plan.wants_json)
        print_report(data);
    run.status = exit_status_of(data);
}

static void on_result(json_t *bundle) {
    struct failure failure;
    json_array_append(json_object_get(run.report, "results"), bundle);
    write_line(STDOUT_FILENO, json_get_string(bundle, "text/plain") ?: "");
    if (!result_is_chart(bundle))
        return;
    if (!run.plan.charts_folder && !run.plan.wants_json) {
        log_warning("a chart is not shown; --save FOLDER keeps it");
    } else if (run.plan.charts_folder && chart_save(bundle, run.plan.charts_folder, &failure) < 0) {
        log_error("%s", failure.text);
        run.has_lost_chart = true;
    }
}

static void begin(const json_t *data) {
    json_object_set(run.report, "exec_id", json_object_get(data, "exec_id"));
    run.exec_path =
        format_string("%s/execs/%s", run.session_path, json_get_string(data, "exec_id"));
    if (run.has_pty)
        lend_terminal();
    pthread_t thread;
    require_thread(pthread_create(&thread, NULL, feed_input, NULL) == 0);
}

static void on_event(void *unused, const char *name, const json_t *data) {
    bool is_error = equal(name, "stderr");
    if (equal(name, "start")) {
        begin(data);
    } else if (equal(name, "stdout") || is_error) {
        AUTO_BUFFER struct buffer bytes = {0};
        event_append_output(data, run.plan.wants_json ? &run.outputs[is_error] : &bytes);
        write_output(is_error ? STDERR_FILENO : STDOUT_FILENO, bytes.data, bytes.size);
    } else if (equal(name, "result")) {
        on_result(json_object_get(data, "data"));
    } else if (equal(name, "error")) {
        json_object_set(run.report, "error", (json_t *)data);
        write_line(STDERR_FILENO, json_get_string(data, "traceback") ?: "");
    } else if (equal(name, "gap")) {
        log_warning("some output was lost here");
    } else if (equal(name, "paused") && !run.has_pty &&
               !equal(json_get_string(data, "cause"), "timeout")) {
        log_warning("the session is paused; the command goes on when it resumes");
    } else if (equal(name, "exit")) {
        on_exit_event(data);
    }
}

static int follow_exec(struct client *client, struct failure *failure) {
    return exec_stream_follow(client,
                              &(struct exec_stream){run.session_path, run.plan.exec,
                                                    run.plan.has_usual_timeout
                                                        ? " max_output_bytes timeout_s "
                                                        : " max_output_bytes ",
                                                    on_event},
                              failure);
}

_Noreturn void follow(struct client *client, const struct following *following) {
    struct failure failure;
    run.plan = *following;
    run.has_pty = json_object_get(following->exec, "pty") != NULL;
    run.report = json_pack("{s:[], s:n}", "results", "error");
    require_thread(run_on_signals(pass_signals, run.has_pty));

    AUTO_JSON json_t *session = NULL;
    if (!following->session ||
        client_call(client,
                    &(struct api_call){"POST", "/v1/sessions", .json = following->session,
                                       .negotiable = " timeout_s "},
                    &session, &failure) == 0) {
        run.session_path = session_path_of(following->session_id ?: json_get_string(session, "id") ?: "");
        if (follow_exec(client, &failure) == 0)
            leave(run.status ?: run.has_lost_chart ? EXIT_MAYFLY_FAILED : 0);
    }
    take_terminal_back();
    log_error("%s", failure.text);
    leave(EXIT_MAYFLY_FAILED);
}
