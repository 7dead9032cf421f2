#include "core/sandbox/kvm/vm.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "core/sandbox/backend.h"
#include "core/sandbox/capture.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/launch.h"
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
    enum vmm_operation operation;
    uint32_t flags;
    struct base_files base_files;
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

static int make_disk(struct launch *launch, struct failure *failure) {
    int disk = add_file(
        launch, folder_create_file(launch->sandbox->id, DISK_FILE, launch->shape.disk_bytes));
    return disk < 0 ? fail_because(failure, disk, "cannot make the disk") : 0;
}

static int prepare(struct launch *launch, struct failure *failure) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    const char *id = launch->sandbox->id;
    bool is_boot = start->operation == VMM_BOOT;
    if (!is_boot && !base_files_are_unchanged(&start->base_files))
        return fail(failure, -ESTALE, "the base snapshot's files have changed");

    int result = is_boot ? 0 : base_cache_note_use(start->base_files.base_id.text, id);
    if (result < 0)
        return fail_because(failure, result, "cannot note the sandbox's base");
    return make_disk(launch, failure)
               ?: is_boot ? format_disk(folder_path(id, DISK_FILE).text, failure)
                          : 0;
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
        files->fds[VMM_FD_BASE_STATE] = start->base_files.fds[BASE_STATE];
        files->fds[VMM_FD_BASE_MEMORY] = start->base_files.fds[BASE_MEMORY];
        files->fds[VMM_FD_BASE_DISK] = start->base_files.fds[BASE_DISK];
        files->count = VMM_FD_RESTORE_COUNT;
    }
}

static void on_finished(struct launch *launch, const struct failure *failure) {
    struct vm_start *start = CONTAINER_OF(launch, struct vm_start, launch);
    if (start->operation == VMM_RESTORE && !launch->shape.capture)
        base_files_close(&start->base_files);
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
    start->flags = cpu_template_named(isolation_settings()->cpu) << VMM_CPU_TEMPLATE_SHIFT;
    if (savable) {
        start->flags |= VMM_FLAG_SAVABLE;
        start->launch.clock_lag = BASE_CLOCK_LAG;
        start->launch.file_bytes = MAX(shape->disk_bytes, shape->memory_bytes);
    }
    launch_begin(&start->launch);
}

void vm_restore(const struct shape *shape, const struct base_files *base_files,
                sandbox_callback *callback, void *userdata) {
    struct vm_start *start = new_start(shape, VMM_RESTORE, callback, userdata);
    start->base_files = base_files_duplicate(base_files);
    launch_begin(&start->launch);
}

int vm_open_volume(const json_t *volume) {
    AUTO_FREE char *path =
        format_string(ARTIFACTS_DIR "/%ld/root.squashfs", json_get_integer(volume, "id"));
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || fcntl(fd, F_SETFL, 0) < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC)
                                               : take_fd(&fd);
}

static int duplicate(int fd) {
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* A guest that started cold has no base. Its first layer has all, and can stand in for one. */
static int open_base_file(const struct capture *capture, enum base_file file) {
    return *capture->base_id.text ? base_cache_open(capture->base_id.text, file)
                                  : duplicate(capture->layers[0]);
}

/* The files are added in the protocol's order. */
static int prepare_revival(struct launch *launch, struct failure *failure) {
    const struct capture *capture = launch->shape.capture;
    const char *id = launch->sandbox->id;
    add_file(launch, duplicate(launch->shape.image->fd));
    if (make_disk(launch, failure) < 0)
        return failure->error;
    add_file(launch, duplicate(capture->state));
    add_file(launch, open_base_file(capture, BASE_MEMORY));
    add_file(launch, open_base_file(capture, BASE_DISK));
    for (unsigned i = 0; i < capture->layer_count; i++)
        add_file(launch, duplicate(capture->layers[i]));
    for (size_t i = 0; i < MIN(json_array_size(launch->shape.volumes), VMM_VOLUMES_MAX); i++)
        add_file(launch, vm_open_volume(json_array_get(launch->shape.volumes, i)));
    if (capture->serve_lazily)
        add_file(launch, folder_listen(id, PAGER_SOCKET, SOCK_SEQPACKET));

    bool is_good = !*capture->base_id.text || base_cache_note_use(capture->base_id.text, id) == 0;
    for (size_t i = 0; i < launch->own_files.count; i++)
        is_good &= launch->own_files.fds[i] >= 0;
    return is_good ? 0 : fail(failure, -EIO, "cannot open the snapshot's files");
}

static void describe_revival(struct launch *launch, struct vmm_request *request,
                             struct message_fds *files) {
    struct capture *capture = launch->shape.capture;
    struct sandbox *sandbox = launch->sandbox;
    request->operation = VMM_RESTORE;
    request->flags = capture->serve_lazily ? VMM_FLAG_LAZY : 0;
    request->layer_count = capture->layer_count;
    request->volume_count = json_array_size(launch->shape.volumes);
    sandbox->stage = STAGE_RESTORE;
    sandbox->path = START_RESTORE;
    if (capture->serve_lazily)
        capture->serve_lazily(capture->owner, sandbox);
    else
        sandbox->lineage = capture_ref(capture);
}

void vm_revive(const struct shape *shape, sandbox_callback *callback, void *userdata) {
    struct vm_start *start = new_start(shape, VMM_RESTORE, callback, userdata);
    start->launch.prepare = prepare_revival;
    start->launch.describe = describe_revival;
    launch_begin(&start->launch);
}
