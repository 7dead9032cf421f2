/* Joins a jailed process's namespaces with its uid, but without its seccomp filter, and prints what
 * it can then do. Usage: probe-jail PID NEIGHBOUR FILE SOCKET PORT */
#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

static void report(const char *what, long result) {
    if (result >= 0)
        puts(what);
}

static void probe(pid_t neighbour, const char *file, const char *socket_path, unsigned port) {
    struct sockaddr_un local = {AF_UNIX};
    struct sockaddr_in api = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    snprintf(local.sun_path, sizeof local.sun_path, "%s", socket_path);
    AUTO_FREE char *memory = format_string("/proc/%d/mem", neighbour);
    int tcp = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(tcp, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){1}, sizeof(struct timeval));
    report("read", open(file, O_RDONLY));
    report("create", open("/", O_TMPFILE | O_WRONLY, 0600));
    report("call",
           connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&local, sizeof local));
    report("connect", connect(tcp, (struct sockaddr *)&api, sizeof api));
    report("signal", kill(neighbour, 0));
    report("trace", ptrace(PTRACE_SEIZE, neighbour, 0, 0));
    report("peek", open(memory, O_RDONLY));
}

int main(int argc, char **argv) {
    if (argc != 6)
        errx(EXIT_FAILURE, "usage: probe-jail PID NEIGHBOUR FILE SOCKET PORT");
    AUTO_FREE char *path = format_string("/proc/%s", argv[1]);
    struct stat owner;
    int process = (int)syscall(SYS_pidfd_open, strtol(argv[1], NULL, 10), 0), status;
    if (stat(path, &owner) < 0 ||
        setns(process, CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC) < 0 ||
        setgroups(0, NULL) < 0 || setgid(owner.st_gid) < 0 || setuid(owner.st_uid) < 0)
        err(EXIT_FAILURE, "cannot join %s", argv[1]);
    if (fork() > 0)
        return wait(&status) < 0 || status != 0;
    probe((pid_t)strtol(argv[2], NULL, 10), argv[3], argv[4], strtoul(argv[5], NULL, 10));
    return EXIT_SUCCESS;
}
