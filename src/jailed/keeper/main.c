/* mayfly-keeper: PID 1 of a gVisor jail, and to the core what a VMM is under KVM.
 *
 * It starts runsc, keeps its output as the console, and says when and why it has ended. It accepts
 * the core's connections and relays them to the agent, so the guest shares no folder with the core.
 * What may take long, a child does. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "jailed/common/console.h"
#include "jailed/common/report.h"
#include "jailed/common/requests.h"
#include "jailed/keeper/checkpoint.h"
#include "jailed/keeper/memory_watch.h"
#include "jailed/keeper/runsc.h"
#include "jailed/keeper/spec.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/multiplexer.h"
#include "lib/poller.h"
#include "mayfly/gvisor_jail.h"

static struct console console;
static struct watch output;
static pid_t runsc, saver;
static struct vmm_request start;

static bool copy_output(void) {
    char text[4096];
    ssize_t size = read(output.fd, text, sizeof text);
    if (size > 0)
        console_write(&console, text, size);
    else if (size == 0)
        watch_close(&output);
    return size > 0;
}

static void on_output(struct watch *watch, uint32_t events) {
    copy_output();
}

static void on_connection(struct watch *watch, uint32_t events) {
    int connection = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection >= 0)
        multiplexer_open(connection);
}

static void on_notice(enum notice notice) {
    static bool is_ready;
    if (notice == NOTICE_KILLED)
        memory_watch_note_kill();
    if (notice != NOTICE_READY || is_ready)
        return;
    is_ready = true;
    runsc_free_cpus();
    memory_watch_start(&start);
}

static _Noreturn void report_end(int status) {
    for (int i = 0; i < VMM_CONSOLE_RING_BYTES / 4096 && copy_output(); i++) {
    }
    /* gVisor survives neither of the host's limits. */
    if (read_counter(AT_FDCWD, JAIL_MEMORY_EVENTS, "oom_kill") > 0)
        stop_for_quota("it ran out of memory");
    if (read_counter(AT_FDCWD, JAIL_TASK_EVENTS, "max") > 0)
        stop_for_quota("it reached its limit of processes");
    stop("runsc ended with status %d",
         WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void on_child(struct watch *watch, uint32_t events) {
    struct signalfd_siginfo signal;
    must_call((int)read(watch->fd, &signal, sizeof signal), "reading a signal");
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == runsc)
            report_end(status);
        if (pid == saver)
            memory_watch_excuse(false);
    }
}

static _Noreturn void become_sandbox(int input, int log) {
    struct failure failure;
    bool is_restore = start.operation == VMM_RESTORE;
    dup2(input, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    close_from(STDERR_FILENO + 1);
    if ((is_restore && checkpoint_restore_changes(&failure) < 0) ||
        (runsc_keep_to_cpus(start.vcpus) < 0 && fail_errno(&failure, "cannot set its CPUs"))) {
        fprintf(stderr, "%s\n", failure.text);
        _exit(EXIT_FAILURE);
    }
    runsc_become(is_restore ? (const char *[]){"restore", "--bundle=" BUNDLE,
                                               "--image-path=" JAIL_CHECKPOINT, NULL}
                            : (const char *[]){"run", "--bundle=" BUNDLE, NULL});
}

static void watch_for_input(struct watch *watch, int fd, void (*ready)(struct watch *, uint32_t)) {
    *watch = (struct watch){.fd = must_call(fd, "making a descriptor"), .ready = ready};
    must_call(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
    must(watch_set(watch, EPOLLIN), "epoll_ctl");
}

static void start_sandbox(const struct vmm_request *request, const struct message_fds *files) {
    static struct watch children, listener;
    static const struct multiplexer_owner owner = {on_notice};
    start = *request;
    console.fd = files->fds[VMM_FD_CONSOLE];
    must(spec_write(BUNDLE "/config.json", request, files->fds[VMM_FD_VOLUME_PATHS]),
         "writing the bundle");
    close(files->fds[VMM_FD_VOLUME_PATHS]);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    watch_for_input(&children, signalfd(-1, &signals, SFD_CLOEXEC), on_child);

    int pair[2], log[2];
    must_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), "socketpair");
    must_call(pipe2(log, O_CLOEXEC), "pipe");
    runsc = must_call(fork(), "fork");
    if (runsc == 0)
        become_sandbox(pair[1], log[1]);
    close(pair[1]);
    close(log[1]);

    must(multiplexer_start(pair[0], &owner), "watching the agent");
    multiplexer_notify(NOTICE_STARTED);
    watch_for_input(&output, log[0], on_output);
    watch_for_input(&listener, files->fds[VMM_FD_VSOCK_LISTENER], on_connection);
}

/* Like fork. The child has the request's descriptors as 0 and 1, and no connection of ours. If
 * there is none, the core finds its list or its checkpoint cut short. */
static pid_t fork_with(const struct message_fds *files) {
    struct message_fds given = *files;
    pid_t child = fork();
    for (int i = 0; child == 0 && i < (int)given.count; i++)
        dup2(given.fds[i], i);
    if (child == 0)
        close_from(STDERR_FILENO + 1);
    else
        message_fds_close(&given);
    return child;
}

static void serve(const struct vmm_request *request, const struct message_fds *files) {
    struct failure failure;
    bool is_start = request->operation == VMM_BOOT || request->operation == VMM_RESTORE;
    if (!runsc && is_start && files->count == VMM_FD_VOLUME_PATHS + 1) {
        start_sandbox(request, files);
    } else if (runsc && request->operation == VMM_LIST_CHANGES && files->count == 1) {
        if (fork_with(files) == 0)
            _exit(list_changes(false, 0, &failure) < 0);
    } else if (runsc && request->operation == VMM_CAPTURE && files->count == VMM_FD_CAPTURE_COUNT) {
        if ((saver = fork_with(files)) == 0) {
            checkpoint_send(VMM_FD_CAPTURE_SPOOL, VMM_FD_CAPTURE_STREAM);
            _exit(EXIT_SUCCESS);
        }
        memory_watch_excuse(saver > 0);
    } else {
        stop("request %u is malformed or out of turn", request->operation);
    }
}

int main(void) {
    prctl(PR_SET_NAME, "mayfly-keeper");
    signal(SIGPIPE, SIG_IGN);
    /* runsc has the same uid and capabilities, so the core trusts the keeper no more than it. */
    fcntl(VMM_CONTROL_FD, F_SETFD, FD_CLOEXEC);
    requests_listen(serve);
    for (;;) {
        poller_wait(-1);
        poller_dispatch();
    }
}
