#include "core/sandbox/kvm/vm.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/capture.h"
#include "core/sandbox/kvm/pager.h"
#include "core/sandbox/kvm/working_sets.h"
#include "core/sandbox/launch.h"
#include "core/sandbox/packed_root.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/cpu_features.h"
#include "lib/program.h"
#include "mayfly/importer_protocol.h"

/* OpenSSL reseeds a generator that is over an hour old before it uses it. So in every process of
 * every clone, it draws on the clone's own kernel first. */
#define BASE_CLOCK_LAG (24 * HOUR)

struct vm_start {
    struct launch launch;
    const struct base_files *base;
    uint32_t volume_flags;
};

static int kernel = -1, initramfs = -1;
static struct digest platform;

static int open_and_hash(const char *path, struct hasher *hasher, struct failure *failure) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : hasher_add_file(hasher, fd);
    return result < 0 ? fail_because(failure, result, "cannot read %s", path) : take_fd(&fd);
}

/* A base would run on a richer CPU too, but new sessions are to have all of that. */
static void hash_host(struct hasher *hasher) {
    unsigned model = 0, unused;
    const struct cpu_features features = features_of_this_cpu();
    __get_cpuid(1, &model, &unused, &unused, &unused);
    hasher_add(hasher, &model, sizeof model);
    hasher_add(hasher, &features, sizeof features);
    hasher_add_string(hasher, isolation_settings()->cpu);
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

static int add_file(struct launch *launch, int fd) {
    return launch->own_files.fds[launch->own_files.count++] = fd;
}

static int make_disk(void *userdata, struct failure *failure) {
    struct launch *launch = userdata;
    int disk = add_file(
        launch, folder_create_file(launch->sandbox->id, DISK_FILE, launch->shape->disk_bytes));
    return disk < 0 ? fail_because(failure, disk, "cannot make the disk") : 0;
}

int vm_open_volume(const json_t *volume, enum volume_form *ret_form) {
    int64_t working_copy = json_get_integer(volume, "working_copy");
    AUTO_FREE char *path =
        format_string(ARTIFACTS_DIR "/%ld", working_copy ?: json_get_integer(volume, "id"));
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
                   fd = openat(folder, DISK_IMAGE,
                               (working_copy ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK |
                                   O_CLOEXEC);
    *ret_form = working_copy ? VOLUME_WORKING_COPY : VOLUME_EXT4;
    if (fd < 0 && errno == ENOENT && !working_copy) {
        bool is_erofs;
        fd = packed_root_open(folder, O_NOFOLLOW, &is_erofs);
        *ret_form = is_erofs ? VOLUME_EROFS : VOLUME_SQUASHFS;
    }
    return fd < 0 || fcntl(fd, F_SETFL, 0) < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC)
                                               : take_fd(&fd);
}

uint32_t vm_volume_flags(enum volume_form form, size_t index) {
    return form == VOLUME_EROFS || form == VOLUME_EXT4 ? VMM_FLAG_MAP_VOLUME(index) : 0;
}

static int duplicate(int fd) {
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* The disk is the last that was added. */
static void put_disks_in_order(const struct launch *launch, struct message_fds *files) {
    files->fds[VMM_FD_DISK] = files->fds[files->count - 1];
    files->fds[VMM_FD_IMAGE] = launch->shape->image->fd;
}

/* The core runs no program, so the launcher has mke2fs run under the sandbox's uid. Nobody else can
 * pass through the folder, so the file may be open to all. */
WAITS static int format_by_launcher(const struct sandbox *sandbox, int disk,
                                    struct failure *failure) {
    static const char trouble[] = "cannot format the disk";
    AUTO_CLOSE int report = -1;
    if (fchmod(disk, 0666) < 0)
        return fail_errno(failure, trouble);
    if (launcher_ask_and_wait(&(struct launcher_request){LAUNCHER_FORMAT_DISK, sandbox->slot},
                              duplicate(disk), &report, trouble, failure) < 0)
        return failure->error;
    task_await_readable(report);
    if (message_receive(report, failure, sizeof *failure, NULL) < 0 || fchmod(disk, 0600) < 0)
        return fail(failure, -EIO, trouble);
    return failure->error ?: task_check(failure);
}

WAITS static int describe_boot(struct launch *launch, struct vmm_request *request,
                               struct message_fds *files, struct failure *failure) {
    request->flags |= cpu_template_named(isolation_settings()->cpu) << VMM_CPU_TEMPLATE_SHIFT;
    put_disks_in_order(launch, files);
    files->fds[VMM_FD_KERNEL] = kernel;
    files->fds[VMM_FD_INITRAMFS] = initramfs;
    files->count = VMM_FD_BOOT_COUNT;
    return format_by_launcher(launch->sandbox, files->fds[VMM_FD_DISK], failure);
}

int vm_boot(const struct shape *shape, bool is_for_base, struct sandbox **ret_sandbox,
            struct failure *failure) {
    struct launch launch = {shape, make_disk, describe_boot,
                            .clock_lag = is_for_base ? BASE_CLOCK_LAG : 0};
    return launch_sandbox(&launch, ret_sandbox, failure);
}

static int prepare_clone(void *userdata, struct failure *failure) {
    struct vm_start *start = userdata;
    if (!base_files_are_unchanged(start->base))
        return fail(failure, -ESTALE, "the base snapshot's files have changed");
    int result = base_cache_note_use(start->base->base_id.text, start->launch.sandbox->id);
    return result < 0 ? fail_because(failure, result, "cannot note the sandbox's base")
                      : make_disk(&start->launch, failure);
}

static void add_working_set(const char *base_id, struct vmm_request *request,
                            struct message_fds *files) {
    int fd = working_sets_find(base_id);
    if (fd >= 0) {
        request->flags |= VMM_FLAG_WORKING_SET;
        files->fds[files->count++] = fd;
    }
}

static int describe_clone(struct launch *launch, struct vmm_request *request,
                          struct message_fds *files, struct failure *failure) {
    const struct base_files *base = ((struct vm_start *)launch)->base;
    launch->sandbox->is_clone = true;
    request->operation = VMM_RESTORE;
    put_disks_in_order(launch, files);
    files->fds[VMM_FD_BASE_STATE] = base->fds[BASE_STATE];
    files->fds[VMM_FD_BASE_MEMORY] = base->fds[BASE_MEMORY];
    files->fds[VMM_FD_BASE_DISK] = base->fds[BASE_DISK];
    files->count = VMM_FD_RESTORE_COUNT;
    add_working_set(base->base_id.text, request, files);
    return 0;
}

int vm_restore_base(const struct shape *shape, const struct base_files *base,
                    struct sandbox **ret_sandbox, struct failure *failure) {
    struct vm_start start = {{shape, prepare_clone, describe_clone}, base};
    return launch_sandbox(&start.launch, ret_sandbox, failure);
}

/* A guest that started cold has no base. Its first layer has all, and can stand in for one. */
static int open_base_file(const struct vm_capture *capture, enum base_file file) {
    return *capture->base_id.text ? base_cache_open(capture->base_id.text, file)
                                  : duplicate(capture->layers[0]);
}

/* The files are added in the protocol's order. */
static int prepare_copy(void *userdata, struct failure *failure) {
    struct launch *launch = userdata;
    const struct shape *shape = launch->shape;
    const struct vm_capture *capture = (const struct vm_capture *)shape->capture;
    const char *id = launch->sandbox->id;
    add_file(launch, duplicate(shape->image->fd));
    if (make_disk(launch, failure) < 0)
        return failure->error;
    add_file(launch, duplicate(capture->state));
    add_file(launch, open_base_file(capture, BASE_MEMORY));
    add_file(launch, open_base_file(capture, BASE_DISK));
    for (unsigned i = 0; i < capture->layer_count; i++)
        add_file(launch, duplicate(capture->layers[i]));
    for (size_t i = 0; i < MIN(json_array_size(shape->volumes), VMM_VOLUMES_MAX); i++) {
        enum volume_form form;
        add_file(launch, vm_open_volume(json_array_get(shape->volumes, i), &form));
        ((struct vm_start *)launch)->volume_flags |= vm_volume_flags(form, i);
    }
    if (capture->lazy_source)
        add_file(launch, folder_listen(id, PAGER_SOCKET, SOCK_SEQPACKET));
    bool is_good = !*capture->base_id.text || base_cache_note_use(capture->base_id.text, id) == 0;
    for (size_t i = 0; i < launch->own_files.count; i++)
        is_good &= launch->own_files.fds[i] >= 0;
    return is_good ? 0 : fail(failure, -EIO, "cannot open the snapshot's files");
}

static int describe_copy(struct launch *launch, struct vmm_request *request,
                         struct message_fds *files, struct failure *failure) {
    struct vm_capture *capture = (struct vm_capture *)launch->shape->capture;
    request->flags |=
        ((struct vm_start *)launch)->volume_flags | (capture->lazy_source ? VMM_FLAG_LAZY : 0);
    request->layer_count = capture->layer_count;
    request->volume_count = json_array_size(launch->shape->volumes);
    if (capture->lazy_source)
        return pager_start(launch->sandbox, capture->lazy_source, failure);
    add_working_set(capture->base_id.text, request, files);
    launch->sandbox->lineage = capture_ref(&capture->capture);
    return 0;
}

int vm_restore_capture(const struct shape *shape, struct sandbox **ret_sandbox,
                       struct failure *failure) {
    struct vm_start start = {{shape, prepare_copy, describe_copy}};
    return launch_sandbox(&start.launch, ret_sandbox, failure);
}
