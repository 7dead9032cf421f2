/* The gVisor back end. The launcher builds a sandbox's root, and the keeper in the jail starts
 * runsc, cold or from a checkpoint. */
#include "core/sandbox/backend.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/sandbox/folder.h"
#include "core/sandbox/gvisor/checkpoint.h"
#include "core/sandbox/gvisor/loan.h"
#include "core/sandbox/gvisor/runsc.h"
#include "core/sandbox/launch.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/runsc_folder.h"
#include "mayfly/gvisor_jail.h"

/* In a sandbox's folder, for the next core. */
#define FACTS_FILE "gvisor"

struct start {
    struct launch launch;
    sandbox_callback *callback;
    void *userdata;
    char *volume_paths; /* as JSON */
};

struct errand {
    const char *purpose;
    control_callback *callback;
    void *userdata;
};

static int add_text(struct launch *launch, const char *text) {
    int fd = launch->own_files.fds[launch->own_files.count++] = memfd_create("text", MFD_CLOEXEC);
    return fd < 0 ? -errno : write_all_at(fd, text, strlen(text), 0);
}

static int write_facts(const struct launch *launch) {
    AUTO_CLOSE int fd = folder_create_file(launch->sandbox->id, FACTS_FILE, 0);
    return fd < 0 ? fd
           : dprintf(fd, "runsc %lu\nmemory %lu\n", launch->runsc_release ?: runsc_installed,
                     launch->shape.memory_bytes) < 0
               ? -errno
               : 0;
}

static void adopt(struct sandbox *sandbox) {
    const struct folder_path facts = folder_path(sandbox->id, FACTS_FILE);
    sandbox->gvisor.runsc_release = read_counter(AT_FDCWD, facts.text, "runsc");
    sandbox->gvisor.memory_bytes = read_counter(AT_FDCWD, facts.text, "memory");
    loan_review(sandbox, false);
}

static int require_release(struct launch *launch, struct failure *failure) {
    uint64_t release = launch->runsc_release;
    if (!release)
        return 0;
    AUTO_FREE char *folder = runsc_folder(isolation_settings()->runsc, release);
    AUTO_FREE char *path = format_string("%s" JAIL_RUNSC, folder);
    if (access(path, X_OK) == 0)
        return 0;
    launch->sandbox->death_error = -ENOEXEC;
    return fail(failure, -ENOEXEC, "it needs release %lu of runsc, at %s. Install mayfly-runsc-%lu",
                release, path, release);
}

/* The launcher takes only numbers, so the paths go straight to the keeper. */
static int prepare(struct launch *launch, struct failure *failure) {
    const struct start *start = CONTAINER_OF(launch, struct start, launch);
    int result = write_facts(launch) ?: add_text(launch, start->volume_paths);
    return result < 0 ? fail_because(failure, result, "cannot make the sandbox's files")
                      : require_release(launch, failure);
}

/* The keeper writes a checkpoint's changes at the session's own rate. */
static void describe_restore(struct launch *launch) {
    struct stat status;
    for (enum checkpoint_file file = 0; file < CHECKPOINT_FILE_COUNT; file++) {
        int fd = launch->shape.capture->checkpoint[file];
        uint64_t bytes = fstat(fd, &status) == 0 ? status.st_size : 0;
        launch->patience += capture_patience(bytes) - capture_patience(0) +
                            bytes / MAX(launch->shape.disk_rate.bytes_per_s, 1) * SECOND;
    }
    launch->sandbox->stage = "restore";
    launch->sandbox->path = START_RESTORE;
}

static void describe(struct launch *launch, struct vmm_request *request,
                     struct message_fds *files) {
    struct sandbox *sandbox = launch->sandbox;
    sandbox->gvisor.runsc_release = launch->runsc_release ?: runsc_installed;
    sandbox->gvisor.memory_bytes = launch->shape.memory_bytes;
    sandbox->stage = "boot";
    request->operation = launch->shape.capture ? VMM_RESTORE : VMM_BOOT;
    if (launch->shape.capture)
        describe_restore(launch);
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
    start->volume_paths = json_to_string(paths);
    if (shape->capture && shape->capture->runsc_release != runsc_installed)
        start->launch.runsc_release = shape->capture->runsc_release;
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

static void ignore_answer(void *userdata, const struct failure *failure) {
}

static void thaw_gateway(struct sandbox *sandbox) {
    thaw(sandbox, false, ignore_answer, NULL);
}

static int start(struct failure *failure) {
    return runsc_probe(isolation_settings()->runsc, &runsc_installed, failure);
}

const struct backend gvisor_backend = {
    .name = "gvisor",
    .start = start,
    .start_sandbox = start_sandbox,
    .limit_disk = limit_disk,
    .pause = freeze,
    .resume = thaw,
    .capture = checkpoint_take,
    .adopt = adopt,
    .forget = loan_forget,
    .note_memory = loan_review,
    .thaw_gateway = thaw_gateway,
    .greeting = "",
    .fixes_process_limit = true,
    .needs_unpacked_images = true,
    .has_mounted_disk = true,
};
