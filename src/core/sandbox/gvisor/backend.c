#include "core/sandbox/gvisor/backend.h"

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
    const char *volume_paths; /* as JSON */
};

static int add_text(struct launch *launch, const char *text) {
    int fd = launch->own_files.fds[launch->own_files.count++] = memfd_create("text", MFD_CLOEXEC);
    return fd < 0 ? -errno : write_all_at(fd, text, strlen(text), 0);
}

static int write_facts(const struct launch *launch) {
    AUTO_CLOSE int fd = folder_create_file(launch->sandbox->id, FACTS_FILE, 0);
    if (fd < 0)
        return fd;
    return dprintf(fd, "runsc %lu\n", launch->runsc_release ?: runsc_installed) < 0 ? -errno : 0;
}

static void adopt(struct sandbox *sandbox, const char *tenant) {
    sandbox->gvisor.runsc_release =
        read_counter(AT_FDCWD, folder_path(sandbox->id, FACTS_FILE).text, "runsc");
    loan_review(sandbox, false);
}

static bool can_capture(const struct sandbox *sandbox) {
    return sandbox->gvisor.runsc_release != 0;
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
static int prepare(void *userdata, struct failure *failure) {
    struct start *start = userdata;
    int result = write_facts(&start->launch) ?: add_text(&start->launch, start->volume_paths);
    return result < 0 ? fail_because(failure, result, "cannot make the sandbox's files")
                      : require_release(&start->launch, failure);
}

static int describe(struct launch *launch, struct vmm_request *request, struct message_fds *files,
                    struct failure *failure) {
    launch->sandbox->gvisor.runsc_release = launch->runsc_release ?: runsc_installed;
    if (json_get_bool(launch->shape->image->manifest, "scratch"))
        request->flags |= VMM_FLAG_SCRATCH;
    return 0;
}

/* The keeper writes a checkpoint's changes at the session's own rate. */
static void plan_restore(struct launch *launch, const struct checkpoint *checkpoint) {
    struct stat status;
    for (enum checkpoint_file file = 0; file < CHECKPOINT_FILE_COUNT; file++) {
        uint64_t bytes = fstat(checkpoint->files[file], &status) == 0 ? status.st_size : 0;
        launch->patience += capture_patience(bytes) - capture_patience(0) +
                            bytes / MAX(launch->shape->disk_rate.bytes_per_s, 1) * SECOND;
    }
    launch->checkpoint = checkpoint->folder;
    launch->runsc_release =
        checkpoint->runsc_release == runsc_installed ? 0 : checkpoint->runsc_release;
}

WAITS static int start_sandbox(const struct shape *shape, struct sandbox **ret_sandbox,
                               struct failure *failure) {
    AUTO_FREE char *volume_paths =
        shape->volumes ? json_to_string(shape->volumes) : copy_string("[]");
    struct start start = {{shape, prepare, describe}, volume_paths};
    if (shape->capture)
        plan_restore(&start.launch, (const struct checkpoint *)shape->capture);
    return launch_sandbox(&start.launch, ret_sandbox, failure);
}

WAITS static int limit_disk(struct sandbox *sandbox, struct failure *failure) {
    const struct launcher_request request = {LAUNCHER_LIMIT_DISK, sandbox->slot,
                                             .disk_rate = sandbox->disk_rate};
    return launcher_ask_and_wait(&request, -1, NULL, "cannot limit the disk's rate", failure);
}

WAITS static int freeze(struct sandbox *sandbox, struct failure *failure) {
    return jail_freeze(sandbox, true, failure);
}

WAITS static int thaw(struct sandbox *sandbox, bool is_sealed, struct failure *failure) {
    return jail_freeze(sandbox, false, failure);
}

static void thaw_gateway(struct sandbox *sandbox) {
    launcher_ask(&(struct launcher_request){LAUNCHER_THAW, sandbox->slot}, -1, NULL, NULL);
}

WAITS static int capture(struct sandbox *sandbox, bool is_whole, struct capture **ret_capture,
                         struct failure *failure) {
    struct checkpoint *checkpoint = checkpoint_new(&gvisor_backend);
    *ret_capture = &checkpoint->capture;
    return checkpoint_take(checkpoint, sandbox, failure);
}

WAITS static int fetch_capture(struct stored *stored, bool starts, struct capture **ret_capture,
                               struct failure *failure) {
    struct checkpoint *checkpoint = checkpoint_new(&gvisor_backend);
    *ret_capture = &checkpoint->capture;
    return checkpoint_fetch(checkpoint, stored, failure);
}

static int probe_runsc(struct failure *failure) {
    return runsc_probe(isolation_settings()->runsc, &runsc_installed, failure);
}

const struct backend gvisor_backend = {
    .name = "gvisor",
    .open = probe_runsc,
    .start_sandbox = start_sandbox,
    .limit_disk = limit_disk,
    .pause = freeze,
    .resume = thaw,
    .capture = capture,
    .save_capture = checkpoint_save,
    .fetch_capture = fetch_capture,
    .header_key = CHECKPOINT_KEY,
    .adopt = adopt,
    .can_capture = can_capture,
    .forget = loan_forget,
    .note_memory = loan_review,
    .thaw_gateway = thaw_gateway,
    .greeting = "",
    .fixes_process_limit = true,
    .needs_unpacked_images = true,
    .has_mounted_disk = true,
};
