#include "lib/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define OUTPUT_MAX (64 * KIB)

char *installed_path(const char *relative) {
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    return format_string("%s/%s", self ? dirname(dirname(self)) : "/usr", relative);
}

char *helper_path(const char *name) {
    AUTO_FREE char *relative = format_string("libexec/mayfly/%s", name);
    return installed_path(relative);
}

pid_t program_start(const char *const *argv, int fd, int as_fd) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, as_fd);
    if (as_fd == STDERR_FILENO)
        posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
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

int program_capture(const char *const *argv, struct buffer *output, struct failure *failure) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot run %s", argv[0]);
    AUTO_CLOSE int errors = ends[0];
    pid_t pid = program_start(argv, ends[1], STDERR_FILENO);
    close(ends[1]);
    if (pid < 0)
        return fail_because(failure, pid, "cannot run %s", argv[0]);

    while (buffer_read(output, errors, OUTPUT_MAX) > 0)
        output->size = MIN(output->size, OUTPUT_MAX);
    buffer_append(output, "", 1);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(failure, "cannot wait for %s", argv[0]);
    return status == 0 ? 0 : fail(failure, -EIO, "%s failed: %.300s", argv[0], output->data);
}

/* No journal: a disk does not outlive a crash. */
int format_disk(const char *path, struct failure *failure) {
    const char *argv[] = {MKE2FS,
                          "-qF",
                          "-text4",
                          "-b4096",
                          "-m0",
                          "-i16384",
                          "-I256",
                          "-O^has_journal,^resize_inode,sparse_super2",
                          "-Elazy_itable_init=1,nodiscard,num_backup_sb=0",
                          path,
                          NULL};
    AUTO_BUFFER struct buffer output = {0};
    return program_capture(argv, &output, failure);
}

/* A cache has many small files. */
int format_volume(const char *path, const char *contents, struct failure *failure) {
    const char *argv[] = {
        MKE2FS,      "-qF",
        "-text4",    "-b4096",
        "-m0",       "-i8192",
        "-I256",     "-O^resize_inode,sparse_super2",
        "-Jsize=16", "-Elazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0",
        path,        contents ? "-d" : NULL,
        contents,    NULL};
    AUTO_BUFFER struct buffer output = {0};
    return program_capture(argv, &output, failure);
}
