#include "core/sandbox/launch.h"

#include <sys/socket.h>
#include <sys/sysinfo.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/slots.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/trace.h"

/* More starts at once would only make each slower, until all of them time out together. */
#define LAUNCHES_PER_CPU 3

static struct semaphore launches;

unsigned sandbox_starts_at_once(void) {
    static unsigned most;
    return most = most ?: LAUNCHES_PER_CPU * (unsigned)get_nprocs();
}

static int make_files(void *userdata, struct failure *failure) {
    struct launch *launch = userdata;
    const char *id = launch->sandbox->id;
    int result = launch->sandbox->slot < 0 ? -EUSERS : folder_create(id);
    if (result < 0)
        return fail_because(failure, result, "cannot make a sandbox");
    launch->own_files = (struct message_fds){
        .fds = {[VMM_FD_VSOCK_LISTENER] = folder_listen(id, AGENT_SOCKET, SOCK_STREAM),
                [VMM_FD_CONSOLE] = folder_create_file(id, CONSOLE_FILE, 0)},
        .count = VMM_FD_KEEPER_COUNT,
    };
    result =
        MIN(launch->own_files.fds[VMM_FD_VSOCK_LISTENER], launch->own_files.fds[VMM_FD_CONSOLE]);
    if (result >= 0 && launch->prepare(launch, failure) < 0)
        return failure->error;
    if (result >= 0)
        result = launch->control_listener = folder_listen(id, CONTROL_SOCKET, SOCK_SEQPACKET);
    return result < 0 ? fail_because(failure, result, "cannot make the sandbox's files") : 0;
}

/* A writer's copy that is started only to be packed has no working copy. */
static struct launcher_volume launcher_volume_of(const json_t *volume) {
    return (struct launcher_volume){
        json_get_integer(volume, "id"), json_get_integer(volume, "working_copy"),
        json_get_integer(volume, "room_bytes"),
        json_get_bool(volume, "private") || json_get_bool(volume, "writable")};
}

WAITS static int build_jail(struct launch *launch, struct failure *failure) {
    const struct shape *shape = launch->shape;
    struct launcher_request request = {
        .operation = LAUNCHER_SPAWN,
        .slot = launch->sandbox->slot,
        .vcpus = shape->vcpus,
        .memory_mib = shape->memory_bytes / MIB,
        .file_bytes =
            MAX(shape->disk_bytes, isolation->has_mounted_disk ? 0 : shape->written_bytes),
        .image_device = shape->image->folder_device,
        .image_inode = shape->image->folder_inode,
        .artifact = shape->image->id,
        .processes = shape->processes,
        .checkpoint = launch->checkpoint,
        .runsc_release = launch->runsc_release,
        .disk_rate = shape->disk_rate,
    };
    for (size_t i = 0; i < MIN(json_array_size(shape->volumes), VMM_VOLUMES_MAX); i++)
        request.volumes[i] = launcher_volume_of(json_array_get(shape->volumes, i));
    trace_stage(launch->sandbox->stage = "jail");
    if (launcher_ask_and_wait(&request, take_fd(&launch->control_listener), NULL,
                              "cannot build the jail", failure) < 0)
        return failure->error;
    int result = control_connect(launch->sandbox);
    return result < 0 ? fail_because(failure, result, "cannot build the jail") : 0;
}

WAITS static int start_guest(struct launch *launch, struct failure *failure) {
    const struct shape *shape = launch->shape;
    struct vmm_request request = {
        .operation = shape->capture ? VMM_RESTORE : VMM_BOOT,
        .flags = shape->image->is_erofs ? VMM_FLAG_MAP_IMAGE : 0,
        .vcpus = shape->vcpus,
        .memory_bytes = shape->memory_bytes,
        .image_bytes = shape->image->bytes,
        .disk_bytes = shape->disk_bytes,
        .disk_rate = shape->disk_rate,
    };
    struct message_fds files = launch->own_files;
    if (launch->describe(launch, &request, &files, failure) < 0)
        return failure->error;
    trace_stage(launch->sandbox->stage = request.operation == VMM_BOOT ? "boot" : STAGE_RESTORE);
    launch->sandbox->path = request.operation == VMM_BOOT ? START_COLD : START_RESTORE;
    return control_ask(launch->sandbox, request, &files, failure);
}

WAITS static int repair(const struct launch *launch, struct failure *failure) {
    trace_stage("repair");
    struct digest seed;
    random_bytes(&seed, sizeof seed);
    AUTO_JSON json_t *reply = NULL;
    json_t *request = json_pack("{s:s, s:b, s:s, s:I}", "op", "repair", "is_resumed",
                                launch->shape->resumed_id != NULL, "seed", format_digest(seed).text,
                                "time_us", (json_int_t)(wall_now() - launch->clock_lag));
    uint64_t limit = isolation_settings()->start_timeout_s * SECOND + launch->patience;
    if (agent_ask_and_wait(launch->sandbox, request, limit, &reply, failure) < 0)
        return failure->error;
    return json_get_integer(reply, "protocol") == AGENT_PROTOCOL_VERSION
               ? 0
               : fail(failure, -EPROTO, "the agent is of another release than mayflyd");
}

int launch_sandbox(struct launch *launch, struct sandbox **ret_sandbox, struct failure *failure) {
    const struct shape *shape = launch->shape;
    semaphore_take(&launches, sandbox_starts_at_once());
    struct sandbox *sandbox = *ret_sandbox = launch->sandbox = sandbox_new(slot_take());
    if (shape->resumed_id)
        snprintf(sandbox->id, sizeof sandbox->id, "%s", shape->resumed_id);
    sandbox->memory_bytes = shape->memory_bytes;
    sandbox->disk_bytes = shape->disk_bytes;
    sandbox->disk_rate = shape->disk_rate;
    trace_stage(sandbox->stage = "files");
    launch->control_listener = -1;

    int result = task_offload(submit_short_job, make_files, launch, failure);
    result = result ?: build_jail(launch, failure) ?: start_guest(launch, failure);
    message_fds_close(&launch->own_files);
    close_fd(&launch->control_listener);
    /* A capture's agent is a tenant's, and may take its time. */
    if (shape->capture)
        semaphore_give(&launches);
    result = result ?: repair(launch, failure);
    if (!shape->capture)
        semaphore_give(&launches);
    return result;
}
