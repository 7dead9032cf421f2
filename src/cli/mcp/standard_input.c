/* One message on each line, of standard input and output. */
#include <signal.h>

#include "cli/mcp/jobs.h"
#include "cli/mcp/messages.h"
#include "cli/mcp/transports.h"
#include "cli/signals.h"
#include "cli/verb.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

#define CALLS_MAX 32
#define CONVERSATION "the only one"

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct tool_call *usual_call;

static _Noreturn void leave(int status) {
    struct client client;
    struct failure failure;
    int result = client_open(&client, &failure);
    if (result == 0)
        tools_delete_snapshots(&client);
    if (result < 0 || lease_end(usual_call->lease, &client, &failure) < 0)
        log_warning("the session lives on until its timeout: %s", failure.text);
    _exit(status);
}

/* Takes the reference, which may be NULL. */
static void respond(json_t *given) {
    AUTO_JSON json_t *response = given;
    AUTO_BUFFER struct buffer line = {0};
    if (!response)
        return;
    json_append(&line, response);
    buffer_append(&line, "\n", 1);
    pthread_mutex_lock(&output_lock);
    if (write_all(STDOUT_FILENO, line.data, line.size) < 0)
        leave(EXIT_MAYFLY_FAILED);
    pthread_mutex_unlock(&output_lock);
}

static void on_done(struct job *job, json_t *response) {
    respond(response);
    json_decref(job->message);
    free(job);
}

static void handle(const struct buffer *line) {
    AUTO_JSON json_t *message = message_parse(line->data, line->size - 1);
    bool calls_tool;
    jobs_note(message, CONVERSATION);
    respond(message_answer(message, usual_call, &calls_tool));
    if (!calls_tool)
        return;
    struct job *job = NEW(struct job);
    *job = (struct job){json_incref(message), CONVERSATION, *usual_call, on_done};
    if (!job_start(job, CALLS_MAX))
        on_done(job, message_refusal(message, TOO_BUSY, "too many calls are running"));
}

static void handle_line(struct buffer *line) {
    buffer_append(line, "", 1);
    if (line->size > MESSAGE_BYTES_MAX)
        respond(message_refusal(NULL, INVALID_MESSAGE, "a message may have 64 MiB"));
    else if (!has_only(line->data, "\xef\xbb\xbf \t\r"))
        handle(line);
    buffer_free(line);
}

static void *await_signal(void *signals) {
    int signal = 0;
    sigwait(signals, &signal);
    leave(128 + signal);
}

int serve_standard_input(const struct tool_call *usual, struct failure *failure) {
    usual_call = usual;
    if (!run_on_signals(await_signal, false))
        return fail(failure, -EAGAIN, "cannot start a thread");
    struct buffer line = {0};
    for (int byte; (byte = getchar_unlocked()) != EOF;) {
        if (byte == '\n')
            handle_line(&line);
        else if (line.size < MESSAGE_BYTES_MAX)
            buffer_append(&line, &(char){(char)byte}, 1);
    }
    handle_line(&line);
    jobs_await_all();
    leave(EXIT_SUCCESS);
}
