#include "core/sandbox/kvm/base_builder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/vm.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/warm_up.h"
#include "lib/cleanup.h"
#include "lib/io.h"

struct build {
    const char *folder;
    const struct digest *inputs;
    struct base_files *sealed;
    struct sandbox *sandbox;
    struct message_fds files;
};

static bool add_file(struct build *build, enum base_file file) {
    AUTO_FREE char *path = base_file_path(build->folder, file);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    build->files.fds[build->files.count++] = fd;
    return fd >= 0;
}

static int make_files(void *userdata, struct failure *failure) {
    struct build *build = userdata;
    AUTO_FREE char *disk = base_file_path(build->folder, BASE_DISK);
    /* Sandboxes that run from the old files keep them open. */
    remove_tree(build->folder);
    if (mkdir(build->folder, 0700) < 0 || !add_file(build, BASE_STATE) ||
        !add_file(build, BASE_MEMORY) ||
        link(folder_path(build->sandbox->id, DISK_FILE).text, disk) < 0)
        return fail_errno(failure, "cannot make its files");
    return 0;
}

WAITS static int save(struct build *build, struct failure *failure) {
    struct sandbox *sandbox = build->sandbox;
    sandbox->stage = "save";
    int result = agent_ask_and_wait(sandbox, json_pack("{s:s}", "op", "quiesce"), 0, NULL, failure);
    result = result ?: task_offload(submit_long_job, make_files, build, failure);
    result = result
                 ?: control_ask(sandbox, (struct vmm_request){.operation = VMM_SAVE}, &build->files,
                                failure);
    message_fds_close(&build->files);
    return result;
}

/* The seal is written last, so a folder that was left half made is never opened. */
static int seal(void *userdata, struct failure *failure) {
    const struct build *build = userdata;
    int result = base_files_seal(build->folder, build->inputs, build->sealed);
    if (result < 0)
        return fail_because(failure, result, "cannot seal it");
    base_cache_add(build->sealed->base_id.text, build->folder);
    return 0;
}

static int discard(void *build, struct failure *unused) {
    return remove_tree(((struct build *)build)->folder);
}

int base_build(const struct shape *shape, const char *folder, const struct digest *inputs,
               struct base_files *ret_files, struct failure *failure) {
    struct build build = {folder, inputs, ret_files};
    int result = vm_boot(shape, true, &build.sandbox, failure);
    result = result
                 ?: sandbox_warm_up(build.sandbox, shape->image, shape->image->warm_up ?: "true",
                                    failure);
    result = result ?: save(&build, failure);
    if (result < 0)
        fail_within(failure, build.sandbox->stage);
    /* The files are sealed only once the VMM, which could write to them, is gone. */
    sandbox_destroy_and_wait(build.sandbox, DESTROY_FULLY);
    result = result ?: task_offload(submit_long_job, seal, &build, failure);
    if (result < 0)
        task_offload(submit_long_job, discard, &build, IGNORED);
    return result;
}
