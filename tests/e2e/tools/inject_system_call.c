/* Makes a running process issue one system call, as code that had taken it over would, and prints
 * what came of it. Usage: inject-system-call PID NUMBER ARGUMENT ARGUMENT ARGUMENT */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#define SYSCALL_INSTRUCTION_BYTES 2

static pid_t pid;

/* To the next entry to a system call, or exit from one. Exits if the process dies. */
static void step(struct user_regs_struct *registers) {
    int status;
    do {
        if (ptrace(PTRACE_SYSCALL, pid, 0, 0) < 0 || waitpid(pid, &status, __WALL) < 0)
            err(EXIT_FAILURE, "cannot step");
        if (WIFSIGNALED(status)) {
            printf("killed by SIG%s\n", sigabbrev_np(WTERMSIG(status)));
            exit(EXIT_SUCCESS);
        }
    } while (WSTOPSIG(status) != (SIGTRAP | 0x80));
    ptrace(PTRACE_GETREGS, pid, 0, registers);
}

int main(int argc, char **argv) {
    if (argc != 6)
        errx(EXIT_FAILURE, "usage: inject-system-call PID NUMBER ARGUMENT ARGUMENT ARGUMENT");
    pid = (pid_t)strtol(argv[1], NULL, 0);
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) < 0 ||
        ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0 || waitpid(pid, NULL, __WALL) < 0)
        err(EXIT_FAILURE, "cannot stop %d", pid);

    /* Its next call is replaced by ours; seccomp judges a call after the tracer has seen it. */
    struct user_regs_struct own, ours;
    step(&own);
    ours = own;
    ours.orig_rax = strtoull(argv[2], NULL, 0);
    ours.rdi = strtoull(argv[3], NULL, 0);
    ours.rsi = strtoull(argv[4], NULL, 0);
    ours.rdx = strtoull(argv[5], NULL, 0);
    ptrace(PTRACE_SETREGS, pid, 0, &ours);
    step(&ours);
    /* A call that seccomp has judged fatal still stops here, with its number as its result. */
    if (ours.rax == ours.orig_rax)
        step(&ours);
    printf("returned %lld\n", (long long)ours.rax);

    own.rax = own.orig_rax;
    own.rip -= SYSCALL_INSTRUCTION_BYTES;
    return ptrace(PTRACE_SETREGS, pid, 0, &own) < 0 || ptrace(PTRACE_DETACH, pid, 0, 0) < 0;
}
