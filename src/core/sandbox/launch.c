#include "core/sandbox/launch.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/backend.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/slots.h"
#include "lib/digest.h"
#include "lib/io.h"
#include "lib/text.h"

/* More starts at once would only make each slower, until all of them time out together. */
#define LAUNCHES_PER_CPU 3

static struct link waiting = LIST_INITIALIZER(waiting);
static unsigned running;

static void give_turns(void);

static void end_turn(struct launch *launch) {
    running -= launch->has_turn;
    launch->has_turn = false;
    give_turns();
}

static void finish(struct launch *launch, const struct failure *failure) {
    message_fds_close(&launch->own_files);
    end_turn(launch);
    launch->finished(launch, failure);
}

static void on_repaired(void *userdata, json_t *reply, const struct failure *failure) {
    struct launch *launch = userdata;
    if (!failure && json_get_integer(reply, "protocol") != AGENT_PROTOCOL_VERSION) {
        fail(&launch->failure, -EPROTO, "the agent is of another release than mayflyd");
        failure = &launch->failure;
    }
    finish(launch, failure);
}

static void on_running(void *userdata, const struct failure *failure) {
    struct launch *launch = userdata;
    if (failure) {
        finish(launch, failure);
        return;
    }
    /* This agent is a tenant's, and may take its time. */
    if (launch->shape.capture)
        end_turn(launch);
    struct digest seed;
    char seed_text[2 * sizeof seed + 1];
    random_bytes(&seed, sizeof seed);
    format_hex(seed_text, &seed, sizeof seed);
    agent_ask(launch->sandbox,
              json_pack("{s:s, s:b, s:s, s:I}", "op", "repair", "is_resumed",
                        launch->shape.resumed_id != NULL, "seed", seed_text, "time_us",
                        (json_int_t)(wall_now() - launch->clock_lag)),
              isolation_settings()->start_timeout_s * SECOND + launch->patience, on_repaired,
              launch);
}

static void on_jailed(void *userdata, int error, int unused) {
    struct launch *launch = userdata;
    int result = error ?: control_connect(launch->sandbox);
    if (result < 0) {
        fail_because(&launch->failure, result, "cannot build the jail");
        finish(launch, &launch->failure);
        return;
    }
    struct vmm_request request = {
        .version = VMM_PROTOCOL_VERSION,
        .vcpus = launch->shape.vcpus,
        .memory_bytes = launch->shape.memory_bytes,
        .image_bytes = launch->shape.image->bytes,
        .disk_bytes = launch->shape.disk_bytes,
        .disk_rate = launch->shape.disk_rate,
    };
    struct message_fds files = launch->own_files;
    launch->describe(launch, &request, &files);
    control_ask(launch->sandbox, &request, &files, on_running, launch);
    message_fds_close(&launch->own_files);
}

static int make_files(struct launch *launch, struct failure *failure) {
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
    if (result >= 0 && launch->prepare && launch->prepare(launch, failure) < 0)
        return failure->error;
    if (result >= 0)
        result = folder_listen(id, CONTROL_SOCKET, SOCK_SEQPACKET);
    return result < 0 ? fail_because(failure, result, "cannot make the sandbox's files") : result;
}

static void prepare(struct job *job) {
    struct launch *launch = CONTAINER_OF(job, struct launch, job);
    launch->control_listener = make_files(launch, &launch->failure);
}

static void on_prepared(struct job *job) {
    struct launch *launch = CONTAINER_OF(job, struct launch, job);
    if (launch->control_listener < 0) {
        finish(launch, &launch->failure);
        return;
    }
    struct launcher_request request = {
        .operation = LAUNCHER_SPAWN,
        .slot = launch->sandbox->slot,
        .vcpus = launch->shape.vcpus,
        .memory_mib = launch->shape.memory_bytes / MIB,
        .file_bytes = launch->file_bytes,
        .image_device = launch->shape.image->folder_device,
        .image_inode = launch->shape.image->folder_inode,
        .artifact = launch->shape.image->id,
        .processes = launch->shape.processes,
        .checkpoint = launch->shape.capture ? launch->shape.capture->folder : 0,
        .runsc_release = launch->runsc_release,
        .disk_rate = launch->shape.disk_rate,
    };
    for (size_t i = 0; i < MIN(json_array_size(launch->shape.volumes), VMM_VOLUMES_MAX); i++)
        request.volumes[i] = json_get_integer(json_array_get(launch->shape.volumes, i), "id");
    launch->sandbox->stage = "jail";
    launcher_ask(&request, launch->control_listener, on_jailed, launch);
}

unsigned sandbox_starts_at_once(void) {
    static unsigned most;
    return most = most ?: LAUNCHES_PER_CPU * (unsigned)get_nprocs();
}

static void give_turns(void) {
    for (struct launch *launch; running < sandbox_starts_at_once() &&
                                (launch = LIST_FIRST(&waiting, struct launch, link));) {
        list_remove(&launch->link);
        running++;
        launch->has_turn = true;
        launch->sandbox = sandbox_new();
        if (launch->shape.resumed_id)
            snprintf(launch->sandbox->id, sizeof launch->sandbox->id, "%s",
                     launch->shape.resumed_id);
        launch->sandbox->stage = "files";
        launch->sandbox->disk_rate = launch->shape.disk_rate;
        submit_short_job(&launch->job, prepare, on_prepared);
    }
}

void launch_begin(struct launch *launch) {
    list_append(&waiting, &launch->link);
    give_turns();
}
