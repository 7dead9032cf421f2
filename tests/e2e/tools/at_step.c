/* Holds a process just before one of its steps, runs a command, and lets go. A step is a system
 * call by which any of its threads changes a file or tells another something. It prints "watching",
 * and at the end "reached"; SIGTERM ends it early, and it then prints how many steps it has seen.
 * Usage: at-step PID NUMBER COMMAND */
#include <dirent.h>
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

static const unsigned step_calls[] = {SYS_write,    SYS_sendmsg, SYS_sendto,    SYS_connect,
                                      SYS_mkdir,    SYS_rename,  SYS_renameat2, SYS_linkat,
                                      SYS_unlinkat, SYS_fsync};

static volatile sig_atomic_t is_ending;

static void on_signal(int number) {
    is_ending = true;
}

static void seize_threads(const char *pid) {
    AUTO_FREE char *path = format_string("/proc/%s/task", pid);
    AUTO_CLOSEDIR DIR *threads = opendir(path);
    if (!threads)
        err(EXIT_FAILURE, "cannot list %s", path);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread > 0 &&
            ptrace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE) == 0)
            ptrace(PTRACE_INTERRUPT, thread, 0, 0);
    }
}

static bool is_at_step(pid_t thread) {
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call);
    for (size_t i = 0; i < ARRAY_SIZE(step_calls); i++)
        if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == step_calls[i])
            return true;
    return false;
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(EXIT_FAILURE, "usage: at-step PID NUMBER COMMAND");
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    setlinebuf(stdout);
    seize_threads(argv[1]);
    puts("watching");
    long steps = 0, wanted = strtol(argv[2], NULL, 10);
    for (int status; !is_ending;) {
        pid_t thread = waitpid(-1, &status, __WALL);
        if (thread < 0 || !WIFSTOPPED(status))
            continue;
        bool is_call = WSTOPSIG(status) == (SIGTRAP | 0x80);
        if (is_call && is_at_step(thread) && ++steps == wanted) {
            int result = system(argv[3]); // NOLINT(cert-env33-c): that is its purpose.
            return puts("reached") < 0 || result < 0;
        }
        ptrace(PTRACE_SYSCALL, thread, 0, is_call || status >> 16 ? 0 : WSTOPSIG(status));
    }
    return printf("%ld\n", steps) < 0;
}
