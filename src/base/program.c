#include "base/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/allocate.h"
#include "base/buffer.h"
#include "base/cleanup.h"

#define COMPLAINT_MAX 300

char *helper_path(const char *name) {
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    return format_string("%s/libexec/mayfly/%s", self ? dirname(dirname(self)) : "/usr", name);
}

pid_t program_start(const char *const *argv, int fd, int as_fd) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, as_fd);
    posix_spawn_file_actions_addclosefrom_np(&actions, MAX(as_fd, STDERR_FILENO) + 1);

    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t pid;
    int error = posix_spawn(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error ? -error : pid;
}

int program_run(const char *const *argv, struct failure *failure) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot run %s", argv[0]);
    AUTO_CLOSE int errors = ends[0];
    pid_t pid = program_start(argv, ends[1], STDERR_FILENO);
    close(ends[1]);
    if (pid < 0)
        return fail_because(failure, pid, "cannot run %s", argv[0]);

    AUTO_BUFFER struct buffer complaint = {0};
    while (buffer_read(&complaint, errors, COMPLAINT_MAX) > 0)
        complaint.size = MIN(complaint.size, COMPLAINT_MAX);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(failure, "cannot wait for %s", argv[0]);
    return status == 0 ? 0
                       : fail(failure, -EIO, "%s failed: %.*s", argv[0], (int)complaint.size,
                              complaint.data);
}
