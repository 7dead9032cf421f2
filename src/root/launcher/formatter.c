#include "root/launcher/formatter.h"

#include <sys/socket.h>

#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/program.h"
#include "lib/unprivileged.h"
#include "root/launcher/jail.h"

#define REPORT_FD 3

/* The disk is its standard input, which is all that it passes on. */
static _Noreturn void format_as(uid_t uid, int disk, int report) {
    struct failure failure = {0};
    if (enter_host_mounts() < 0 || dup2(disk, STDIN_FILENO) < 0 || dup2(report, REPORT_FD) < 0 ||
        close_range(REPORT_FD + 1, ~0u, 0) < 0 || chdir("/") < 0 ||
        become_unprivileged(uid, uid) < 0)
        _exit(EXIT_FAILURE);
    format_disk("/proc/self/fd/0", &failure);
    message_send(REPORT_FD, &failure, sizeof failure, NULL);
    _exit(EXIT_SUCCESS);
}

int formatter_spawn(int disk, uid_t uid) {
    AUTO_FDS struct message_fds ends = {{-1, -1}, 2};
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.fds) < 0 ? -1 : fork();
    if (child == 0)
        format_as(uid, disk, ends.fds[1]);
    return child < 0 ? -errno : take_fd(&ends.fds[0]);
}
