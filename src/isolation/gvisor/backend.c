/* The gVisor back end. Every sandbox starts cold: the launcher builds its root, and the keeper in
 * the jail starts runsc. */
#include "isolation/backend.h"

#include <string.h>
#include <sys/mman.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "isolation/gvisor/runsc.h"
#include "isolation/launch.h"
#include "isolation/slots.h"

struct start {
    struct launch launch;
    sandbox_callback *callback;
    void *userdata;
    char *volume_paths; /* as JSON, or NULL */
};

struct errand {
    const char *purpose;
    control_callback *callback;
    void *userdata;
};

static uint32_t runsc_flags;

/* The launcher takes only numbers, so the paths go straight to the keeper. */
static int prepare(struct launch *launch, struct failure *failure) {
    const struct start *start = CONTAINER_OF(launch, struct start, launch);
    if (!start->volume_paths)
        return 0;
    int fd = launch->own_files.fds[launch->own_files.count++] = memfd_create("paths", MFD_CLOEXEC);
    int result =
        fd < 0 ? -errno : write_all_at(fd, start->volume_paths, strlen(start->volume_paths), 0);
    return result < 0 ? fail_because(failure, result, "cannot pass on the volumes' paths") : 0;
}

static void describe(struct launch *launch, struct vmm_request *request,
                     struct message_fds *files) {
    request->operation = VMM_BOOT;
    request->flags = runsc_flags;
    launch->sandbox->stage = "boot";
}

static void on_finished(struct launch *launch, const struct failure *failure) {
    AUTO_FREE struct start *start = CONTAINER_OF(launch, struct start, launch);
    free(start->volume_paths);
    start->callback(start->userdata, launch->sandbox, failure);
}

static void start_sandbox(const struct shape *shape, sandbox_callback *callback, void *userdata) {
    struct start *start = NEW(struct start);
    *start = (struct start){
        {*shape, shape->disk_bytes, prepare, describe, on_finished}, callback, userdata};
    AUTO_JSON json_t *paths = json_array();
    for (size_t i = 0; i < json_array_size(shape->volumes); i++)
        json_array_append(paths, json_object_get(json_array_get(shape->volumes, i), "path"));
    start->volume_paths = json_array_size(paths) > 0 ? json_to_string(paths) : NULL;
    launch_begin(&start->launch);
}

static void on_answered(void *userdata, int error, int unused) {
    AUTO_FREE struct errand *errand = userdata;
    struct failure failure;
    fail_because(&failure, error, "cannot %s", errand->purpose);
    errand->callback(errand->userdata, error ? &failure : NULL);
}

static void ask(const struct sandbox *sandbox, enum launcher_operation operation,
                struct errand errand) {
    struct errand *kept = NEW(struct errand);
    *kept = errand;
    launcher_ask(
        &(struct launcher_request){operation, sandbox->slot, .disk_rate = sandbox->disk_rate}, -1,
        on_answered, kept);
}

static void limit_disk(struct sandbox *sandbox, control_callback *callback, void *userdata) {
    ask(sandbox, LAUNCHER_LIMIT_DISK, (struct errand){"limit the disk's rate", callback, userdata});
}

static void freeze(struct sandbox *sandbox, control_callback *callback, void *userdata) {
    ask(sandbox, LAUNCHER_FREEZE, (struct errand){"use the cgroup freezer", callback, userdata});
}

static void thaw(struct sandbox *sandbox, bool is_sealed, control_callback *callback,
                 void *userdata) {
    ask(sandbox, LAUNCHER_THAW, (struct errand){"use the cgroup freezer", callback, userdata});
}

static int start(struct failure *failure) {
    return runsc_probe(isolation_settings()->runsc, &runsc_flags, failure);
}

const struct backend gvisor_backend = {
    .name = "gvisor",
    .start = start,
    .start_sandbox = start_sandbox,
    .limit_disk = limit_disk,
    .pause = freeze,
    .resume = thaw,
    .greeting = "",
    .fixes_process_limit = true,
    .needs_unpacked_images = true,
    .has_mounted_disk = true,
};
