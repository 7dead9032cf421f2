#include "core/sandbox/kvm/base_builder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/vm.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/workers.h"

/* The steps follow each other from the bottom of this file to its top. */
struct build {
    const struct shape *shape;
    const char *folder;
    const struct digest *inputs;
    build_callback *callback;
    void *userdata;

    struct job job;
    struct sandbox *sandbox;
    struct message_fds files;
    struct base_files base_files;
    struct failure failure;
};

static void on_sealed(struct job *job) {
    struct build *build = CONTAINER_OF(job, struct build, job);
    bool failed = build->failure.error != 0;
    build->callback(build->userdata, failed ? NULL : &build->base_files,
                    failed ? &build->failure : NULL);
    free(build);
}

/* The seal is written last, so a folder that was left half made is never opened. */
static void seal(struct job *job) {
    struct build *build = CONTAINER_OF(job, struct build, job);
    int result = build->failure.error
                     ? 0
                     : base_files_seal(build->folder, build->inputs, &build->base_files);
    if (result < 0)
        fail_because(&build->failure, result, "cannot seal it");
    if (build->failure.error)
        remove_tree(build->folder);
    else
        base_cache_add(build->base_files.base_id.text, build->folder);
}

static void on_vmm_gone(void *userdata) {
    struct build *build = userdata;
    submit_long_job(&build->job, seal, on_sealed);
}

/* The files are sealed only once the VMM, which could write to them, is gone. */
static void end_vmm(void *userdata, const struct failure *failure) {
    struct build *build = userdata;
    if (failure)
        fail(&build->failure, failure->error, "%s: %.400s", build->sandbox->stage, failure->text);
    message_fds_close(&build->files);
    sandbox_destroy(build->sandbox, DESTROY_AND_WAIT, on_vmm_gone, build);
}

static void on_files_made(struct job *job) {
    struct build *build = CONTAINER_OF(job, struct build, job);
    const struct vmm_request request = {.version = VMM_PROTOCOL_VERSION, .operation = VMM_SAVE};
    if (build->failure.error)
        end_vmm(build, NULL);
    else
        control_ask(build->sandbox, &request, &build->files, end_vmm, build);
}

static bool add_file(struct build *build, enum base_file file) {
    AUTO_FREE char *path = base_file_path(build->folder, file);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    build->files.fds[build->files.count++] = fd;
    return fd >= 0;
}

static void make_files(struct job *job) {
    struct build *build = CONTAINER_OF(job, struct build, job);
    AUTO_FREE char *disk = base_file_path(build->folder, BASE_DISK);
    /* Sandboxes that run from the old files keep them open. */
    remove_tree(build->folder);
    if (mkdir(build->folder, 0700) < 0 || !add_file(build, BASE_STATE) ||
        !add_file(build, BASE_MEMORY) ||
        link(folder_path(build->sandbox->id, DISK_FILE).text, disk) < 0)
        fail_errno(&build->failure, "cannot make its files");
}

static void on_quiet(void *userdata, json_t *reply, const struct failure *failure) {
    struct build *build = userdata;
    if (failure)
        end_vmm(build, failure);
    else
        submit_long_job(&build->job, make_files, on_files_made);
}

static void on_warm(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    if (failure) {
        end_vmm(userdata, failure);
        return;
    }
    sandbox->stage = "save";
    agent_ask(sandbox, json_pack("{s:s}", "op", "quiesce"), 0, on_quiet, userdata);
}

static void on_booted(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    struct build *build = userdata;
    const struct image *image = build->shape->image;
    build->sandbox = sandbox;
    if (failure)
        end_vmm(build, failure);
    else
        sandbox_warm_up(sandbox, image, image->warm_up ?: "true", on_warm, build);
}

void base_build(const struct shape *shape, const char *folder, const struct digest *inputs,
                build_callback *callback, void *userdata) {
    struct build *build = NEW(struct build);
    *build = (struct build){shape, folder, inputs, callback, userdata};
    vm_boot(shape, true, on_booted, build);
}
