#include "tests/bench/firecracker.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

#define TEXT_OF(number) #number
#define AS_TEXT(number) TEXT_OF(number)
#define USER AS_TEXT(FIRECRACKER_UID)
#define CGROUP "mayfly-peer-firecracker"
#define BOOT_PATIENCE_MS 3000

static _Atomic unsigned count;
static _Thread_local struct {
    char id[24], root[64];
    pid_t pid;
    FILE *output;
} vm;

static struct sockaddr_un in_jail(const char *name) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", vm.root, name);
    return address;
}

static void copy_sparse(const char *source, const char *target) {
    AUTO_CLOSE int from = open(source, O_RDONLY | O_CLOEXEC),
                   to = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (from < 0 || to < 0 || ftruncate(to, lseek(from, 0, SEEK_END)) < 0)
        err(EXIT_FAILURE, "cannot make %s", target);
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;)
        if (copy_file_range(from, &at, to, &(off_t){at}, lseek(from, at, SEEK_HOLE) - at, 0) <= 0)
            err(EXIT_FAILURE, "cannot copy %s", source);
}

void firecracker_prepare(void) {
    snprintf(vm.id, sizeof vm.id, "%d-%u", getpid(), count++);
    snprintf(vm.root, sizeof vm.root, "jails/firecracker/%s", vm.id);
    umask(0);
    mkdir(vm.root, 0755);
    snprintf(vm.root, sizeof vm.root, "jails/firecracker/%s/root", vm.id);
    mkdir(vm.root, 0777);
    AUTO_CLOSEDIR DIR *files = opendir("files");
    for (const struct dirent *entry; files && (entry = readdir(files));)
        if (entry->d_type == DT_REG &&
            linkat(dirfd(files), entry->d_name, AT_FDCWD, in_jail(entry->d_name).sun_path, 0) < 0)
            err(EXIT_FAILURE, "cannot link %s", entry->d_name);
    copy_sparse("disk.base", in_jail("disk").sun_path);
}

static void start(const char *first, const char *second, const char *third) {
    // clang-format off
    const char *command[] = {
        "./jailer", "--id", vm.id, "--exec-file", "firecracker", "--uid", USER, "--gid", USER,
        "--chroot-base-dir", "jails", "--cgroup-version", "2", "--parent-cgroup", CGROUP,
        "--cgroup", "memory.max=2G", "--cgroup", "pids.max=512", "--", first, second, third, NULL};
    // clang-format on
    posix_spawn_file_actions_t actions;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        err(EXIT_FAILURE, "cannot make a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if ((errno = posix_spawn(&vm.pid, command[0], &actions, NULL, (char *const *)command, environ)))
        err(EXIT_FAILURE, "cannot start the jailer");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    vm.output = fdopen(ends[0], "r");
}

static _Noreturn void give_up(const char *why) {
    kill(vm.pid, SIGKILL);
    for (char line[512]; fgets(line, sizeof line, vm.output);)
        fputs(line, stderr);
    errx(EXIT_FAILURE, "Firecracker: %s", why);
}

/* Returns the connection, after a reply that must begin with `expected`. */
static int converse(const char *socket_name, const char *request, const char *expected) {
    const struct sockaddr_un address = in_jail(socket_name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char reply[1024] = "";
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        write_all(fd, request, strlen(request)) < 0 || read(fd, reply, sizeof reply - 1) < 0 ||
        !after_prefix(reply, expected))
        give_up(*reply ? reply : request);
    return fd;
}

static void call_api(const char *method_and_path, const char *body) {
    AUTO_FREE char *request = format_string("%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s",
                                            method_and_path, strlen(body), body);
    close(converse("run/firecracker.socket", request, "HTTP/1.1 204"));
}

/* The agent knocks once it listens, so nothing has to poll. */
void firecracker_boot(bool has_api) {
    AUTO_FREE char *name = format_string("vsock_%d", AGENT_VSOCK_PORT);
    const struct sockaddr_un address = in_jail(name);
    AUTO_CLOSE int door = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(door, (const struct sockaddr *)&address, sizeof address) < 0 || listen(door, 1) < 0)
        err(EXIT_FAILURE, "cannot listen for the agent");
    start("--config-file", "machine.json", has_api ? NULL : "--no-api");
    struct pollfd waits[] = {{door, POLLIN}, {fileno(vm.output), POLLRDHUP}};
    if (poll(waits, ARRAY_SIZE(waits), BOOT_PATIENCE_MS) < 0 || !waits[0].revents)
        give_up("the guest does not boot");
}

void firecracker_restore(void) {
    start(NULL, NULL, NULL);
    for (char line[512] = ""; !strstr(line, "API server started");)
        if (!fgets(line, sizeof line, vm.output))
            give_up(line);
    call_api("PUT /snapshot/load",
             "{\"snapshot_path\": \"state\", \"resume_vm\": true,"
             " \"mem_backend\": {\"backend_type\": \"File\", \"backend_path\": \"memory\"}}");
}

void firecracker_save(void) {
    call_api("PATCH /vm", "{\"state\": \"Paused\"}");
    call_api("PUT /snapshot/create",
             "{\"snapshot_path\": \"state\", \"mem_file_path\": \"memory\"}");
    if (rename(in_jail("state").sun_path, "files/state") < 0 ||
        rename(in_jail("memory").sun_path, "files/memory") < 0 ||
        rename(in_jail("disk").sun_path, "disk.base") < 0)
        err(EXIT_FAILURE, "cannot keep the snapshot");
}

void firecracker_destroy(void) {
    AUTO_FREE char *cgroup = format_string("/sys/fs/cgroup/" CGROUP "/%s", vm.id),
                   *jail = format_string("jails/firecracker/%s", vm.id);
    kill(vm.pid, SIGKILL);
    waitpid(vm.pid, NULL, 0);
    fclose(vm.output);
    /* KVM's own threads leave the cgroup a moment later. */
    while (rmdir(cgroup) < 0 && errno == EBUSY)
        usleep(1000);
    remove_tree(jail);
}

int firecracker_dial(void) {
    AUTO_FREE char *request = format_string("CONNECT %d\n", AGENT_VSOCK_PORT);
    return converse("vsock", request, "OK ");
}
