#include "guest-agent/exec/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "guest-agent/affinity.h"
#include "guest-agent/exec/terminal.h"
#include "guest-agent/exec/trees.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static char **to_vector(const json_t *strings) {
    char **vector = allocate((json_array_size(strings) + 1) * sizeof *vector);
    for (size_t i = 0; i < json_array_size(strings); i++)
        vector[i] = (char *)json_string_value(json_array_get(strings, i));
    return vector;
}

static char **to_assignments(json_t *variables) {
    char **vector = allocate((json_object_size(variables) + 1) * sizeof *vector), **next = vector;
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        *next++ = format_string("%s=%s", name, json_string_value(value) ?: "");
    return vector;
}

void spawn_free(struct spawn *spawn) {
    for (int i = 0; i < SPAWN_FDS; i++)
        close_fd(&spawn->fds[i]);
}

/* The agent holds the low descriptors from its start, so none of `fds` is in another's place. */
static int prepare_child(const struct spawn *spawn, struct failure *failure) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();

    for (int i = 0; i < SPAWN_FDS; i++)
        if (spawn->fds[i] >= 0 && dup2(spawn->fds[i], i) < 0)
            return fail_errno(failure, "cannot pass descriptor %d", i);
    if (spawn->has_terminal && terminal_take() < 0)
        return fail_errno(failure, "cannot take the terminal");
    if (account_become(spawn->account) < 0)
        return fail_errno(failure, "cannot become %s", spawn->account->name);
    if (chdir(spawn->cwd) < 0)
        return fail(failure, -EINVAL, "\"cwd\": cannot enter %.400s: %s", spawn->cwd,
                    strerror(errno));
    return 0;
}

static _Noreturn void run_child(const struct spawn *spawn, int complaint) {
    struct failure failure;
    if (prepare_child(spawn, &failure) < 0) {
        write_all(complaint, &failure, sizeof failure);
        _exit(EXIT_FAILURE);
    }
    /* The agent goes on once this is closed. */
    if (!spawn->start_error)
        close(complaint);
    affinity_allow_all_cpus();

    char **argv = to_vector(spawn->argv);
    const char *program = argv[0] ?: "";
    environ = to_assignments(spawn->environment);
    execvp(program, argv);
    int error = errno;
    if (spawn->start_error)
        write_all(complaint, &error, sizeof error);
    dprintf(STDERR_FILENO, "%s: %s\n", program,
            error == ENOENT ? "command not found" : strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

pid_t spawn_process(const struct spawn *spawn, struct failure *failure) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot make a pipe");
    AUTO_CLOSE int outcome = ends[0];
    AUTO_CLOSE int complaint = ends[1];

    pid_t pid = tree_fork(spawn->tree);
    if (pid == 0)
        run_child(spawn, complaint);
    close_fd(&complaint);
    ssize_t size = read(outcome, failure, sizeof *failure);
    bool has_complained = size == sizeof *failure;
    if (size == sizeof failure->error)
        *spawn->start_error = failure->error;

    if (pid == -EAGAIN)
        return fail(failure, -EBUSY, "the session is at its limit of processes; end some first");
    if (pid < 0)
        return fail_because(failure, pid, "cannot start a process");
    return has_complained ? failure->error : pid;
}
