/* mayfly-keeper: PID 1 of a gVisor jail, and to the core what a VMM is under KVM.
 *
 * It starts runsc, keeps its output as the console, and says when and why it has ended. It accepts
 * the core's connections and hands them to the agent as descriptors, so the guest shares no folder
 * with the core, and no byte of an operation passes through here. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/changes.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/poller.h"
#include "base/text.h"
#include "jailed/console.h"
#include "jailed/report.h"
#include "jailed/requests.h"
#include "keeper/spec.h"
#include "mayfly/gvisor_jail.h"

#define BUNDLE "/tmp"

static struct console console;
static struct watch output;
static int agent;
static pid_t runsc;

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

/* If the agent is too far behind to take it, the connection closes, and the core sees no answer. */
static void on_connection(struct watch *watch, uint32_t events) {
    AUTO_CLOSE int connection = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0)
        message_send(agent, "", 1, &(struct message_fds){{connection}, 1});
}

static void on_child(struct watch *watch, uint32_t events) {
    struct signalfd_siginfo signal;
    must_call((int)read(watch->fd, &signal, sizeof signal), "reading a signal");
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid != runsc)
            continue;
        for (int i = 0; i < VMM_CONSOLE_RING_BYTES / 4096 && copy_output(); i++) {
        }
        /* gVisor survives neither limit: it has no OOM killer, and needs its threads. */
        if (read_counter(AT_FDCWD, JAIL_MEMORY_EVENTS, "oom_kill") > 0)
            stop_for_quota("it ran out of memory");
        if (read_counter(AT_FDCWD, JAIL_TASK_EVENTS, "max") > 0)
            stop_for_quota("it reached its limit of processes");
        stop("runsc ended with status %d",
             WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
}

/* The limits are on the jail's cgroup, and the disk is the jail's overlay, so runsc adds neither.
 */
static _Noreturn void become_runsc(uint32_t flags, int input, int log) {
    const char *argv[] = {
        "runsc",
        ("--root=" BUNDLE "/state"),
        flags & VMM_FLAG_SYSTRAP ? "--platform=systrap" : "--platform=ptrace",
        "--network=sandbox",
        "--ignore-cgroups",
        "--overlay2=none",
        "--file-access-mounts=exclusive",
        "--panic-log=/proc/self/fd/2",
        "run",
        ("--bundle=" BUNDLE),
        "guest",
        NULL,
    };
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(input, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execv(JAIL_RUNSC, (char *const *)argv);
    perror("cannot run runsc");
    _exit(EXIT_FAILURE);
}

static void watch_for_input(struct watch *watch, int fd, void (*ready)(struct watch *, uint32_t)) {
    *watch = (struct watch){.fd = must_call(fd, "making a descriptor"), .ready = ready};
    must_call(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
    must(watch_set(watch, EPOLLIN), "epoll_ctl");
}

/* In a child, since it may take long. A list that lacks its end is a failure. */
static void list_changes(int given) {
    AUTO_CLOSE int output_fd = given;
    if (fork() != 0)
        return;
    struct failure failure;
    dup2(output_fd, STDOUT_FILENO);
    close_from(STDERR_FILENO + 1);
    const struct overlay root = {open(JAIL_IMAGE, O_PATH), open(JAIL_UPPER, O_PATH),
                                 open(JAIL_GUEST_ROOT, O_PATH)};
    changes_list(&root, STDOUT_FILENO, &failure);
    _exit(EXIT_SUCCESS);
}

static void serve(const struct vmm_request *request, const struct message_fds *files) {
    static struct watch children, listener;
    if (runsc && request->operation == VMM_LIST_CHANGES && files->count == 1) {
        list_changes(files->fds[0]);
        return;
    }
    if (runsc || request->operation != VMM_BOOT || files->count < VMM_FD_KEEPER_COUNT)
        stop("request %u is malformed or out of turn", request->operation);
    console.fd = files->fds[VMM_FD_CONSOLE];
    AUTO_CLOSE int volume_paths =
        files->count > VMM_FD_VOLUME_PATHS ? files->fds[VMM_FD_VOLUME_PATHS] : -1;
    must(spec_write(BUNDLE "/config.json", request, volume_paths), "writing the bundle");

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
        become_runsc(request->flags, pair[1], log[1]);
    close(pair[1]);
    close(log[1]);

    agent = pair[0];
    must_call(fcntl(agent, F_SETFL, O_NONBLOCK), "fcntl");
    watch_for_input(&output, log[0], on_output);
    watch_for_input(&listener, files->fds[VMM_FD_VSOCK_LISTENER], on_connection);
}

int main(void) {
    prctl(PR_SET_NAME, "mayfly-keeper");
    /* runsc has the same uid and capabilities, so the core trusts the keeper no more than it. */
    fcntl(VMM_CONTROL_FD, F_SETFD, FD_CLOEXEC);
    requests_listen(serve);
    for (;;) {
        poller_wait(-1);
        poller_dispatch();
    }
}
