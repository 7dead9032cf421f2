#include "tests/bench/qemu.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* After sys/socket.h, which it relies on. */
#include <linux/vm_sockets.h>

#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/message.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

#define MONITOR_FD 3
#define STATE_FD 4
#define SPARE_FD 10
#define BOOT_PATIENCE_MS 3000
#define DIAL_TRIES 100
#define DIAL_PAUSE_US 500

static pid_t qemu;
static FILE *monitor;

static void start(char *const *command, int state) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (qemu = fork()) < 0)
        err(EXIT_FAILURE, "cannot start QEMU");
    if (qemu == 0) {
        int wanted[] = {fcntl(ends[1], F_DUPFD_CLOEXEC, SPARE_FD),
                        fcntl(state, F_DUPFD_CLOEXEC, SPARE_FD)};
        dup2(wanted[0], MONITOR_FD);
        dup2(wanted[1], STATE_FD);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execvp(command[0], command);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    monitor = fdopen(ends[0], "r");
}

/* Reads the monitor until a line has `text`. */
static void await(const char *text) {
    for (char line[4096]; fgets(line, sizeof line, monitor);) {
        if (strstr(line, "\"error\"") || strstr(line, "\"failed\""))
            errx(EXIT_FAILURE, "QEMU says: %s", line);
        if (strstr(line, text))
            return;
    }
    errx(EXIT_FAILURE, "QEMU has gone");
}

static void tell(const char *commands, const struct message_fds *fds) {
    if (message_send(fileno(monitor), commands, strlen(commands), fds) < 0)
        errx(EXIT_FAILURE, "QEMU has gone");
}

static void prepare_migration(void) {
    tell("{'execute': 'qmp_capabilities'}"
         "{'execute': 'migrate-set-capabilities', 'id': 'prepared', 'arguments': {'capabilities': ["
         " {'capability': 'x-ignore-shared', 'state': true},"
         " {'capability': 'events', 'state': true}]}}",
         NULL);
}

/* The agent knocks once it listens, so nothing has to poll. */
void qemu_boot(char *const *command) {
    const struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = AGENT_VSOCK_PORT};
    AUTO_CLOSE int door = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(door, (const struct sockaddr *)&address, sizeof address) < 0 || listen(door, 1) < 0)
        err(EXIT_FAILURE, "cannot listen on vsock");
    start(command, -1);
    struct pollfd waits[] = {{door, POLLIN}, {fileno(monitor), POLLRDHUP}};
    if (poll(waits, ARRAY_SIZE(waits), BOOT_PATIENCE_MS) < 0 || !waits[0].revents)
        errx(EXIT_FAILURE, "the guest does not boot under QEMU");
}

void qemu_restore(char *const *command, const char *state_path) {
    AUTO_CLOSE int state = open(state_path, O_RDONLY | O_CLOEXEC);
    start(command, state);
    prepare_migration();
    tell("{'execute': 'migrate-incoming', 'arguments': {'uri': 'fd:4'}}", NULL);
    await("\"RESUME\"");
    /* The guest is about to reset its connections. Once it has taken one, that is behind it. */
    tell("{'execute': 'query-status', 'id': 'running'}", NULL);
    await("\"id\": \"running\"");
    close(qemu_dial());
}

void qemu_save(const char *state_path) {
    AUTO_CLOSE int state = open(state_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    prepare_migration();
    await("\"prepared\"");
    tell("{'execute': 'getfd', 'arguments': {'fdname': 'state'}}",
         &(struct message_fds){{state}, 1});
    tell("{'execute': 'migrate', 'arguments': {'uri': 'fd:state'}}", NULL);
    await("\"completed\"");
}

void qemu_kill(void) {
    kill(qemu, SIGKILL);
    waitpid(qemu, NULL, 0);
    fclose(monitor);
}

int qemu_dial(void) {
    const struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = QEMU_GUEST_CID, .svm_port = AGENT_VSOCK_PORT};
    for (int tries = 0; tries < DIAL_TRIES; tries++) {
        AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
            return take_fd(&fd);
        usleep(DIAL_PAUSE_US);
    }
    err(EXIT_FAILURE, "cannot reach the agent under QEMU");
}
