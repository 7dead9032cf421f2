#include "root/launcher/services.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/unprivileged.h"
#include "mayfly/egress_protocol.h"

#define PROGRAM_FD (SERVICE_SOCKET_FD + 1)
#define DESCRIPTORS_WANTED 65536

static const char *const names[SERVICE_COUNT] = {"mayfly-connector", "mayfly-broker"};

static _Noreturn void supervise(const char *name, uid_t uid, int socket, int program) {
    prctl(PR_SET_NAME, "mayfly-service");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_WANTED, DESCRIPTORS_WANTED});
    program = fcntl(program, F_DUPFD, PROGRAM_FD + 1);
    if (dup2(socket, SERVICE_SOCKET_FD) < 0 || dup3(program, PROGRAM_FD, O_CLOEXEC) < 0 ||
        close_range(PROGRAM_FD + 1, ~0u, 0) < 0 || chdir("/") < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 || become_unprivileged(uid, uid) < 0) {
        log_errno("cannot give up root for %s", name);
        _exit(EXIT_FAILURE);
    }
    for (struct pollfd core = {SERVICE_SOCKET_FD, POLLIN};
         poll(&core, 1, -1) > 0 && core.revents == POLLIN;) {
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
        AUTO_CLOSE int program = open_helper(settings, names[service]);
        if (program < 0)
            return program;
        pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
        if (child < 0)
            return log_errno("cannot start %s", names[service]);
        if (child == 0)
            supervise(names[service], settings->first_uid + SERVICE_UID_OFFSET + service, ends[1],
                      program);
        close(ends[1]);
        ret_sockets->fds[ret_sockets->count++] = ends[0];
    }
    return 0;
}
