#include "isolation/kvm/vm.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/program.h"
#include "isolation/backend.h"
#include "isolation/folder.h"
#include "isolation/kvm/control.h"
#include "isolation/launch.h"

#define MKE2FS "/sbin/mke2fs"

struct vm_start {
    struct launch launch;
    struct vmm_request request;
    struct snapshot snapshot;
    struct message_fds own_files; /* the sandbox's: its listener, console and disk */
    sandbox_callback *callback;
    void *userdata;
};

enum own_file {
    OWN_LISTENER,
    OWN_CONSOLE,
    OWN_DISK,
    OWN_FILE_COUNT,
};

static int kernel = -1, initramfs = -1;
static struct digest platform;

static int open_and_hash(const char *path, struct hasher *hasher, struct failure *failure) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : hasher_add_file(hasher, fd);
    return result < 0 ? fail_because(failure, result, "cannot read %s", path) : take_fd(&fd);
}

/* The VMM makes the exact comparison of features; this only spares it a snapshot that must fail. */
static void hash_host(struct hasher *hasher) {
    unsigned model = 0, unused, features[2] = {0};
    __get_cpuid(1, &model, &unused, &features[0], &features[1]);
    hasher_add(hasher, &model, sizeof model);
    hasher_add(hasher, features, sizeof features);
    struct utsname system;
    uname(&system);
    hasher_add_string(hasher, system.release);
}

int vm_open(struct failure *failure) {
    if (access(MKE2FS, X_OK) < 0)
        return fail_errno(failure, "install e2fsprogs; cannot run " MKE2FS);

    AUTO_FREE char *agent_path = helper_path("agent.cpio");
    AUTO_FREE char *vmm_path = helper_path("mayfly-vmm");
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hash_host(&hasher);
    AUTO_CLOSE int vmm = open_and_hash(vmm_path, &hasher, failure);
    initramfs = open_and_hash(agent_path, &hasher, failure);
    kernel = open_and_hash(isolation_settings()->kernel, &hasher, failure);
    platform = hasher_end(&hasher);
    return vmm < 0 || initramfs < 0 || kernel < 0 ? failure->error : 0;
}

const struct digest *vm_platform(void) {
    return &platform;
}

/* No journal: a disk does not outlive a crash of its guest. */
static int format_disk(const char *id, struct failure *failure) {
    struct folder_path path = folder_path(id, DISK_FILE);
    const char *argv[] = {MKE2FS,
                          "-qF",
                          "-text4",
                          "-b4096",
                          "-m0",
                          "-i16384",
                          "-I256",
                          "-O^has_journal,^resize_inode,sparse_super2",
                          "-Elazy_itable_init=1,nodiscard,num_backup_sb=0",
                          path.text,
                          NULL};
    return program_run(argv, failure);
}

static int prepare(struct launch *launch, struct failure *failure) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    const char *id = launch->sandbox->id;
    bool is_boot = start->request.operation == VMM_BOOT;
    if (!is_boot && !snapshot_is_unchanged(&start->snapshot))
        return fail(failure, -ESTALE, "the base snapshot's files have changed");

    start->own_files = (struct message_fds){
        .fds = {[OWN_LISTENER] = folder_listen(id, AGENT_SOCKET, SOCK_STREAM),
                [OWN_CONSOLE] = folder_create_file(id, CONSOLE_FILE, 0),
                [OWN_DISK] = folder_create_file(id, DISK_FILE, launch->shape.disk_bytes)},
        .count = OWN_FILE_COUNT,
    };
    for (size_t i = 0; i < OWN_FILE_COUNT; i++)
        if (start->own_files.fds[i] < 0)
            return fail_because(failure, start->own_files.fds[i],
                                "cannot make the sandbox's files");
    if (is_boot && format_disk(id, failure) < 0)
        return failure->error;

    int listener = folder_listen(id, CONTROL_SOCKET, SOCK_SEQPACKET);
    return listener < 0 ? fail_because(failure, listener, "cannot make the control socket")
                        : listener;
}

static void on_running(void *userdata, const struct failure *failure) {
    launch_continue(userdata, failure);
}

static void on_jailed(struct launch *launch) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    int result = control_connect(launch->sandbox);
    if (result < 0) {
        fail_because(&launch->failure, result, "cannot reach the VMM");
        launch_continue(launch, &launch->failure);
        return;
    }

    struct message_fds files = {.fds = {
                                    [VMM_FD_VSOCK_LISTENER] = start->own_files.fds[OWN_LISTENER],
                                    [VMM_FD_CONSOLE] = start->own_files.fds[OWN_CONSOLE],
                                    [VMM_FD_IMAGE] = launch->shape.image->fd,
                                    [VMM_FD_DISK] = start->own_files.fds[OWN_DISK],
                                }};
    if (start->request.operation == VMM_BOOT) {
        launch->sandbox->stage = "boot";
        files.fds[VMM_FD_KERNEL] = kernel;
        files.fds[VMM_FD_INITRAMFS] = initramfs;
        files.count = VMM_FD_BOOT_COUNT;
    } else {
        launch->sandbox->stage = STAGE_RESTORE;
        launch->sandbox->path = START_RESTORE;
        files.fds[VMM_FD_BASE_STATE] = start->snapshot.fds[SNAPSHOT_STATE];
        files.fds[VMM_FD_BASE_MEMORY] = start->snapshot.fds[SNAPSHOT_MEMORY];
        files.fds[VMM_FD_BASE_DISK] = start->snapshot.fds[SNAPSHOT_DISK];
        files.count = VMM_FD_RESTORE_COUNT;
    }
    control_ask(launch->sandbox, &start->request, &files, on_running, launch);
    message_fds_close(&start->own_files);
}

static void on_finished(struct launch *launch, const struct failure *failure) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    message_fds_close(&start->own_files);
    if (start->request.operation == VMM_RESTORE)
        snapshot_close(&start->snapshot);
    start->callback(start->userdata, launch->sandbox, failure);
    free(start);
}

static struct vm_start *new_start(const struct shape *shape, enum vmm_operation operation,
                                  sandbox_callback *callback, void *userdata) {
    struct vm_start *start = NEW(struct vm_start);
    *start = (struct vm_start){
        .launch = {*shape, shape->disk_bytes, prepare, on_jailed, on_finished},
        .request = {.version = VMM_PROTOCOL_VERSION,
                    .operation = operation,
                    .vcpus = shape->vcpus,
                    .memory_bytes = shape->memory_bytes,
                    .image_bytes = shape->image->bytes,
                    .disk_bytes = shape->disk_bytes},
        .callback = callback,
        .userdata = userdata,
    };
    return start;
}

void vm_boot(const struct shape *shape, bool savable, sandbox_callback *callback, void *userdata) {
    struct vm_start *start = new_start(shape, VMM_BOOT, callback, userdata);
    if (savable) {
        start->request.flags = VMM_FLAG_SAVABLE;
        start->launch.file_bytes = MAX(shape->disk_bytes, shape->memory_bytes);
    }
    launch_begin(&start->launch);
}

void vm_restore(const struct shape *shape, const struct snapshot *snapshot,
                sandbox_callback *callback, void *userdata) {
    struct vm_start *start = new_start(shape, VMM_RESTORE, callback, userdata);
    start->snapshot = snapshot_duplicate(snapshot);
    launch_begin(&start->launch);
}
