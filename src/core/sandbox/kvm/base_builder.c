#include "core/sandbox/kvm/base_builder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/capture.h"
#include "core/sandbox/kvm/layers.h"
#include "core/sandbox/kvm/vm.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/warm_up.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

struct build {
    const char *folder;
    const struct digest *inputs;
    struct base_files *sealed;
    struct sandbox *sandbox;
    struct vm_capture *capture;
    int stream;
};

static int write_files(void *userdata, struct failure *failure) {
    const struct build *build = userdata;
    const struct vm_capture *capture = build->capture;
    /* Sandboxes that run from the old files keep them open. */
    remove_tree(build->folder);
    mkdir(build->folder, 0700);
    AUTO_CLOSE int state = base_file_create(build->folder, BASE_STATE, 0),
                   disk = base_file_create(build->folder, BASE_DISK, capture->shape.disk_bytes),
                   memory =
                       base_file_create(build->folder, BASE_MEMORY, capture->shape.memory_bytes);
    AUTO_FREE char *bytes = allocate(VMM_STATE_BYTES_MAX);
    int result = MIN(MIN(state, 0), MIN(disk, memory))
                     ?: read_all_at(capture->state, bytes, VMM_STATE_BYTES_MAX, 0);
    if (result < 0 || (result = write_all(state, bytes, VMM_STATE_BYTES_MAX)) < 0)
        return fail_because(failure, result, "cannot make its files");
    return layer_receive_as_base(disk, memory, &capture->shape, build->stream, capture->deadline,
                                 failure);
}

WAITS static int save(struct build *build, struct failure *failure) {
    struct sandbox *sandbox = build->sandbox;
    sandbox->stage = "save";
    if (agent_ask_and_wait(sandbox, json_pack("{s:s}", "op", "quiesce"), 0, NULL, failure) < 0 ||
        sandbox_pause(sandbox, failure) < 0)
        return failure->error;
    build->capture = vm_capture_new(sandbox->backend);
    AUTO_CAPTURE struct capture *owner = &build->capture->capture;
    AUTO_CLOSE int stream = build->stream =
        vm_capture_begin(build->capture, sandbox, VMM_FLAG_WHOLE | VMM_FLAG_BASE, failure);
    return stream < 0 ? stream : task_offload(submit_long_job, write_files, build, failure);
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
    sandbox_destroy_and_wait(build.sandbox, DESTROY_FULLY);
    result = result ?: task_offload(submit_long_job, seal, &build, failure);
    if (result < 0)
        task_offload(submit_long_job, discard, &build, IGNORED);
    return result;
}
