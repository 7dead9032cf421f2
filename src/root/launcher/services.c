#include "root/launcher/services.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/unprivileged.h"
#include "mayfly/egress_protocol.h"

#define PROGRAM_FD (SERVICE_SOCKET_FD + 1)
#define DESCRIPTORS_WANTED 65536

#define JAIL (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

static const struct service_kind {
    const char *name;
    bool is_jailed;
    bool listens; /* so it is needed again before the core has anything to say to it */
} kinds[SERVICE_COUNT] = {
    [SERVICE_CONNECTOR] = {"mayfly-connector"},
    [SERVICE_BROKER] = {"mayfly-broker"},
    [SERVICE_PREVIEW] = {"mayfly-preview", true, true},
    [SERVICE_OUTBOUND] = {"mayfly-outbound"},
};

static _Noreturn void supervise(const struct service_kind *kind, uid_t uid, int socket,
                                int program) {
    const char *name = kind->name;
    prctl(PR_SET_NAME, "mayfly-service");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_WANTED, DESCRIPTORS_WANTED});
    program = fcntl(program, F_DUPFD, PROGRAM_FD + 1);
    if (dup2(socket, SERVICE_SOCKET_FD) < 0 || dup3(program, PROGRAM_FD, O_CLOEXEC) < 0 ||
        close_range(PROGRAM_FD + 1, ~0u, 0) < 0 ||
        (kind->is_jailed ? enter_empty_root() : chdir("/")) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 || become_unprivileged(uid, uid) < 0) {
        log_errno("cannot give up root for %s", name);
        _exit(EXIT_FAILURE);
    }
    struct pollfd core = {SERVICE_SOCKET_FD, POLLIN};
    for (int patience = -1; poll(&core, 1, patience) >= 0 && !(core.revents & ~POLLIN);
         patience = kind->listens ? 0 : -1) {
        pid_t child = fork();
        if (child == 0) {
            execveat(PROGRAM_FD, "", (char *[]){(char *)name, NULL}, (char *[]){NULL},
                     AT_EMPTY_PATH);
            _exit(log_errno("cannot run %s", name));
        }
        int status = 0;
        if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
            break;
        log_warning("%s has died, with status %#x, and will be started again", name, status);
        sleep(1);
    }
    _exit(EXIT_SUCCESS);
}

int services_start(const struct launcher_settings *settings, struct message_fds *ret_sockets) {
    for (enum service service = 0; service < SERVICE_COUNT; service++) {
        int ends[2];
        const struct service_kind *kind = &kinds[service];
        AUTO_CLOSE int program = open_helper(settings, kind->name);
        if (program < 0)
            return program;
        struct clone_args arguments = {.flags = kind->is_jailed ? JAIL : 0, .exit_signal = SIGCHLD};
        long child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0
                         ? -1
                         : syscall(SYS_clone3, &arguments, sizeof arguments);
        if (child < 0)
            return log_errno("cannot start %s", kind->name);
        if (child == 0)
            supervise(kind, settings->first_uid + SERVICE_UID_OFFSET + service, ends[1], program);
        close(ends[1]);
        ret_sockets->fds[ret_sockets->count++] = ends[0];
    }
    return 0;
}
