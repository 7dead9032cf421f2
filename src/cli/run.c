/* Three threads: the main one follows the exec's events, one feeds it standard input, and one
 * passes on signals. */
#include "cli/run.h"

#include <getopt.h>
#include <pthread.h>
#include <signal.h>

#include "base/allocate.h"
#include "base/base64.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/event_stream.h"

#define TIMEOUT_DEFAULT_S 600
/* The session outlasts the command, so that a timeout is reported as the command's. */
#define SESSION_MARGIN_S 30
#define RECONNECTS_MAX 30
#define INPUT_PIECE MIB

static const char usage[] =
    "Usage: mayfly run [OPTION]... [--] PROGRAM [ARGUMENT]...\n"
    "\n"
    "Runs PROGRAM in a new session, passes on its input, output and exit code, and deletes the\n"
    "session. The exit code is 124 after a timeout, and 125 if mayfly itself fails.\n"
    "\n"
    "  --image NAME       python, unless the daemon has another default\n"
    "  --size NAME        tiny, small, medium or large\n"
    "  --user NAME        user, or root\n"
    "  --env NAME=VALUE   may be repeated\n"
    "  --allow HOST       a host that it may reach; may be repeated\n"
    "  --secret NAME      one of the tenant's secrets; may be repeated\n"
    "  --timeout SECONDS  600\n"
    "\n"
    "  mayfly run -- python3 -c 'print(6 * 7)'\n"
    "  mayfly run --image shell -- sort < names.txt\n";

static struct {
    json_t *session, *exec; /* the bodies to send */
    /* Each is set once, and then read by the other threads. */
    char *_Atomic session_path, *_Atomic exec_path;
    int status; /* -1 until the exit event */
} run = {.status = -1};

static int call_exec(struct client *client, const char *route, struct api_call call,
                     struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/%s", run.exec_path, route);
    call.path = path;
    return client_call(client, &call, NULL, failure);
}

static _Noreturn void leave(int status) {
    struct client client;
    struct failure failure;
    if (run.session_path &&
        (client_open(&client, &failure) < 0 ||
         client_call(&client, &(struct api_call){"DELETE", run.session_path}, NULL, &failure) < 0))
        log_warning("the session lives on until its timeout: %s", failure.text);
    _exit(status);
}

/* A refusal means that the command has ended, or has closed its input. */
static void *feed_input(void *unused) {
    struct client client;
    struct failure failure;
    AUTO_FREE char *piece = allocate(INPUT_PIECE);
    int result = client_open(&client, &failure);
    for (ssize_t size = 1; size > 0 && result == 0;) {
        size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, piece, INPUT_PIECE));
        result =
            call_exec(&client, size > 0 ? "stdin" : "stdin?close=true",
                      (struct api_call){"POST", .data = piece, .size = MAX(size, 0)}, &failure);
    }
    if (result < 0 && result != -EREMOTE) {
        log_error("cannot send the input: %s", failure.text);
        leave(EXIT_MAYFLY_FAILED);
    }
    return NULL;
}

/* The first signal goes to the command. A second, or one before it has started, ends it all. */
static void *pass_signals(void *signals) {
    int signal = 0;
    sigwait(signals, &signal);
    struct client client;
    struct failure failure;
    AUTO_JSON json_t *body = json_pack("{s:i}", "signal", signal);
    if (run.exec_path && client_open(&client, &failure) == 0 &&
        call_exec(&client, "signal", (struct api_call){"POST", .json = body}, &failure) == 0)
        sigwait(signals, &signal);
    leave(128 + signal);
}

static void start_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument) != 0) {
        log_error("cannot start a thread");
        leave(EXIT_MAYFLY_FAILED);
    }
}

static void write_output(int fd, const json_t *data) {
    const json_t *text = json_object_get(data, "text");
    AUTO_BUFFER struct buffer bytes = {0};
    append_unbase64(&bytes, json_get_string(data, "base64") ?: "");

    int result = text ? write_all(fd, json_string_value(text), json_string_length(text))
                      : write_all(fd, bytes.data, bytes.size);
    if (result == -EPIPE)
        leave(128 + SIGPIPE);
    if (result < 0) {
        log_error("cannot write the output: %s", strerror(-result));
        leave(EXIT_MAYFLY_FAILED);
    }
}

static void on_exit_event(const json_t *data) {
    run.status = (int)json_get_integer(data, "exit_code");
    if (json_get_bool(data, "timed_out")) {
        log_error("the command timed out; --timeout gives it longer");
        run.status = EXIT_TIMED_OUT;
    } else if (json_get_string(data, "terminated")) {
        log_error("the session ended under the command: %s", json_get_string(data, "terminated"));
    } else if (json_get_bool(data, "oom_killed")) {
        log_warning("the session ran out of memory; --size gives it more");
    }
}

static void on_event(void *unused, const char *name, const json_t *data) {
    if (equal(name, "start")) {
        run.exec_path =
            format_string("%s/execs/%s", run.session_path, json_get_string(data, "exec_id"));
        start_thread(feed_input, NULL);
    } else if (equal(name, "stdout") || equal(name, "stderr")) {
        write_output(equal(name, "stdout") ? STDOUT_FILENO : STDERR_FILENO, data);
    } else if (equal(name, "gap")) {
        log_warning("some output was lost here");
    } else if (equal(name, "exit")) {
        on_exit_event(data);
    }
}

/* Goes on through a dropped connection, or a restart of the daemon. */
static int follow_exec(struct client *client, struct failure *failure) {
    struct event_stream stream = {.on_event = on_event};
    AUTO_FREE char *path = format_string("%s/exec", run.session_path);
    struct api_call call = {"POST", path, .json = run.exec, .receive = event_stream_feed,
                            .userdata = &stream};
    int result = client_call(client, &call, NULL, failure);

    for (int i = 0; i < RECONNECTS_MAX && run.status < 0 && run.exec_path && result != -EREMOTE;
         i++) {
        sleep(1);
        buffer_free(&stream.unread);
        AUTO_FREE char *header = format_string("Last-Event-ID: %lu", stream.last_id);
        result = call_exec(client, "events",
                           (struct api_call){"GET", .header = header, .receive = event_stream_feed,
                                             .userdata = &stream},
                           failure);
    }
    if (run.status >= 0)
        return 0;
    return result < 0 ? result : fail(failure, -EPIPE, "the guest has stopped answering");
}

static int add_variable(const char *assignment, struct failure *failure) {
    const char *value = strchr(assignment, '=');
    if (!value || json_object_setn_new(json_object_get(run.exec, "env"), assignment,
                                       value - assignment, json_string(value + 1)) < 0)
        return fail(failure, -EINVAL, "--env takes NAME=VALUE, in UTF-8");
    return 0;
}

static int read_arguments(int argc, char **argv, struct failure *failure) {
    static const struct option options[] = {
        {"image", required_argument, NULL, 's'},
        {"size", required_argument, NULL, 's'},
        {"user", required_argument, NULL, 's'},
        {"env", required_argument, NULL, 'e'},
        {"allow", required_argument, NULL, 'a'},
        {"secret", required_argument, NULL, 'k'},
        {"timeout", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t timeout = TIMEOUT_DEFAULT_S;
    AUTO_JSON json_t *allow = json_array();
    json_t *secrets = json_object();
    run.session = json_pack("{s:o}", "secrets", secrets);
    run.exec = json_pack("{s:[], s:{}, s:b, s:I}", "argv", "env", "stdin_open", true,
                         "max_output_bytes", (json_int_t)GIB);

    for (int option, index; (option = getopt_long(argc, argv, "+h", options, &index)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
        if (option == '?')
            return fail(failure, -EINVAL, "see `mayfly run --help`");
        if (option == 't' && (!parse_number(optarg, 10, &timeout) || timeout - 1 > INT32_MAX))
            return fail(failure, -EINVAL, "--timeout takes a whole number of seconds");
        if (option == 'e' && add_variable(optarg, failure) < 0)
            return failure->error;
        if (option == 'a')
            json_array_append_new(allow, json_repaired_string(optarg));
        if (option == 'k')
            json_object_set_new(secrets, optarg, json_object());
        if (option == 's')
            json_object_set_new(run.session, options[index].name, json_repaired_string(optarg));
    }
    if (optind == argc)
        return fail(failure, -EINVAL, "name a program to run; see `mayfly run --help`");
    for (int i = optind; i < argc; i++)
        if (json_array_append_new(json_object_get(run.exec, "argv"), json_string(argv[i])) < 0)
            return fail(failure, -EINVAL, "argument %d is not UTF-8", i - optind + 1);

    if (json_array_size(allow) > 0)
        json_object_set_new(run.session, "network", json_pack("{s:O}", "allow", allow));
    json_object_set_new(run.exec, "timeout_s", json_integer((json_int_t)timeout));
    json_object_set_new(run.session, "timeout_s",
                        json_integer((json_int_t)timeout + SESSION_MARGIN_S));
    return 0;
}

static int create_and_follow(struct failure *failure) {
    static sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    start_thread(pass_signals, &signals);

    struct client client;
    AUTO_JSON json_t *session = NULL;
    if (client_open(&client, failure) < 0 ||
        client_call(&client, &(struct api_call){"POST", "/v1/sessions", .json = run.session},
                    &session, failure) < 0)
        return failure->error;
    run.session_path = format_string("/v1/sessions/%s", json_get_string(session, "id") ?: "");
    return follow_exec(&client, failure);
}

int command_run(int argc, char **argv) {
    struct failure failure;
    if (read_arguments(argc, argv, &failure) == 0 && create_and_follow(&failure) == 0)
        leave(run.status);
    log_error("%s", failure.text);
    leave(EXIT_MAYFLY_FAILED);
}
