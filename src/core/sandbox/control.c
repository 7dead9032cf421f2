#include "core/sandbox/control.h"

#include <sys/socket.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/usage.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

#define VANISHED "the sandbox was killed"

struct control {
    struct sandbox *sandbox;
    int fd;
    sd_event_source *source;
    struct timer timer;
    struct future *answer; /* while a request is open */
};

void sandbox_died(struct sandbox *sandbox, const char *why) {
    if (sandbox->is_dead)
        return;
    sandbox->is_dead = true;
    snprintf(sandbox->last_words, sizeof sandbox->last_words, "%s", why);
    if (sandbox->on_death)
        sandbox->on_death(sandbox);
    agent_calls_abort(sandbox);
}

static int fail_as_dead(const struct sandbox *sandbox, struct failure *failure) {
    return fail(failure, sandbox->death_error ?: -ESHUTDOWN, "%s", sandbox->last_words);
}

static void answer(struct control *control, const struct failure *failure) {
    timer_stop(&control->timer);
    if (control->answer)
        future_set(control->answer, failure);
    control->answer = NULL;
}

static void fail_request(struct control *control) {
    struct failure failure;
    fail_as_dead(control->sandbox, &failure);
    answer(control, &failure);
}

/* Its owner may destroy it at once, and with it `control`. */
static void lose(struct control *control, const char *why) {
    struct sandbox *sandbox = control->sandbox;
    control->source = sd_event_source_disable_unref(control->source);
    sandbox_died(sandbox, why);
    if (sandbox->control)
        fail_request(control);
}

static int on_report(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct control *control = userdata;
    struct vmm_report report;
    int result = message_receive(fd, &report, sizeof report, NULL);
    report.text[sizeof report.text - 1] = '\0';
    if (result == -EAGAIN)
        return 0;

    control->sandbox->hit_quota = result == 0 && report.kind == VMM_OVER_QUOTA;
    if (result == 0 && report.kind == VMM_INCOMPATIBLE)
        control->sandbox->death_error = -ENOEXEC;
    /* A keeper cannot report a shortage of memory that has killed it too. */
    if (result < 0 && control->sandbox->backend->note_memory)
        control->sandbox->hit_quota = sandbox_had_oom_kill(control->sandbox);
    if (result < 0)
        lose(control, control->sandbox->hit_quota ? "it ran out of memory" : VANISHED);
    else if (report.kind == VMM_STOPPED || report.kind == VMM_OVER_QUOTA ||
             report.kind == VMM_INCOMPATIBLE)
        lose(control, report.text);
    else if ((report.kind == VMM_SHORT_OF_MEMORY || report.kind == VMM_RELIEVED) &&
             control->sandbox->backend->note_memory)
        control->sandbox->backend->note_memory(control->sandbox, report.kind != VMM_RELIEVED);
    else if (report.kind == VMM_DONE && control->answer)
        answer(control, NULL);
    else
        lose(control, "the sandbox broke the protocol");
    return 0;
}

int control_connect(struct sandbox *sandbox) {
    struct control *control = sandbox->control = NEW(struct control);
    control->sandbox = sandbox;
    int result = control->fd = folder_connect(sandbox->id, CONTROL_SOCKET, SOCK_SEQPACKET);
    if (result >= 0)
        result =
            sd_event_add_io(loop(), &control->source, control->fd, EPOLLIN, on_report, control);
    if (result < 0)
        control_release(sandbox);
    return MIN(result, 0);
}

void control_release(struct sandbox *sandbox) {
    struct control *control = sandbox->control;
    if (!control)
        return;
    sd_event_source_disable_unref(control->source);
    close_fd(&control->fd);
    sandbox->control = NULL;
    fail_request(control);
    free(control);
}

void control_fail(struct sandbox *sandbox, const struct failure *failure) {
    if (sandbox->is_dead)
        return;
    sandbox->death_error = failure->error;
    lose(sandbox->control, failure->text);
}

static void on_timeout(struct timer *timer) {
    struct control *control = CONTAINER_OF(timer, struct control, timer);
    const struct sandbox *sandbox = control->sandbox;
    uint64_t patience = isolation_settings()->start_timeout_s * SECOND;
    if (!sandbox->is_dead && (sandbox->starved_since ||
                              (sandbox->fed_at && monotonic_now() < sandbox->fed_at + patience)))
        timer_start(timer, SECOND, on_timeout);
    else
        lose(control, "the sandbox does not answer");
}

int control_ask(struct sandbox *sandbox, struct vmm_request request,
                const struct message_fds *files, struct failure *failure) {
    struct control *control = sandbox->control;
    struct future done = {0};
    if (sandbox->is_dead)
        return fail_as_dead(sandbox, failure);
    request.version = VMM_PROTOCOL_VERSION;
    control->answer = &done;
    bool sent = message_send(control->fd, &request, sizeof request, files) == 0;
    timer_start(&control->timer, sent ? isolation_settings()->start_timeout_s * SECOND : 0,
                on_timeout);
    return future_await(&done, NULL, failure);
}
