#include "isolation/kvm/vm.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sys/utsname.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/program.h"
#include "isolation/backend.h"
#include "isolation/folder.h"
#include "isolation/launch.h"

/* OpenSSL reseeds a generator that is over an hour old before it uses it. So in every process of
 * every clone, it draws on the clone's own kernel first. */
#define BASE_CLOCK_LAG (24 * HOUR)

struct vm_start {
    struct launch launch;
    enum vmm_operation operation;
    uint32_t flags;
    struct snapshot snapshot;
    sandbox_callback *callback;
    void *userdata;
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

static int prepare(struct launch *launch, struct failure *failure) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    const char *id = launch->sandbox->id;
    bool is_boot = start->operation == VMM_BOOT;
    if (!is_boot && !snapshot_is_unchanged(&start->snapshot))
        return fail(failure, -ESTALE, "the base snapshot's files have changed");

    int disk = folder_create_file(id, DISK_FILE, launch->shape.disk_bytes);
    if (disk < 0)
        return fail_because(failure, disk, "cannot make the disk");
    launch->own_files.fds[launch->own_files.count++] = disk;
    return is_boot ? format_disk(folder_path(id, DISK_FILE).text, failure) : 0;
}

static void describe(struct launch *launch, struct vmm_request *request,
                     struct message_fds *files) {
    const struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    request->operation = start->operation;
    request->flags = start->flags;
    files->fds[VMM_FD_DISK] = files->fds[files->count - 1];
    files->fds[VMM_FD_IMAGE] = launch->shape.image->fd;
    if (start->operation == VMM_BOOT) {
        launch->sandbox->stage = "boot";
        files->fds[VMM_FD_KERNEL] = kernel;
        files->fds[VMM_FD_INITRAMFS] = initramfs;
        files->count = VMM_FD_BOOT_COUNT;
    } else {
        launch->sandbox->stage = STAGE_RESTORE;
        launch->sandbox->path = START_RESTORE;
        launch->sandbox->is_clone = true;
        files->fds[VMM_FD_BASE_STATE] = start->snapshot.fds[SNAPSHOT_STATE];
        files->fds[VMM_FD_BASE_MEMORY] = start->snapshot.fds[SNAPSHOT_MEMORY];
        files->fds[VMM_FD_BASE_DISK] = start->snapshot.fds[SNAPSHOT_DISK];
        files->count = VMM_FD_RESTORE_COUNT;
    }
}

static void on_finished(struct launch *launch, const struct failure *failure) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    if (start->operation == VMM_RESTORE)
        snapshot_close(&start->snapshot);
    start->callback(start->userdata, launch->sandbox, failure);
    free(start);
}

static struct vm_start *new_start(const struct shape *shape, enum vmm_operation operation,
                                  sandbox_callback *callback, void *userdata) {
    struct vm_start *start = NEW(struct vm_start);
    *start = (struct vm_start){
        .launch = {*shape, shape->disk_bytes, prepare, describe, on_finished},
        .operation = operation,
        .callback = callback,
        .userdata = userdata,
    };
    return start;
}

void vm_boot(const struct shape *shape, bool savable, sandbox_callback *callback, void *userdata) {
    struct vm_start *start = new_start(shape, VMM_BOOT, callback, userdata);
    if (savable) {
        start->flags = VMM_FLAG_SAVABLE;
        start->launch.clock_lag = BASE_CLOCK_LAG;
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
