#include "core/sandbox/kvm/backend.h"

#include <sys/stat.h>

#include "core/sandbox/control.h"
#include "core/sandbox/kvm/base.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/pager.h"
#include "core/sandbox/kvm/stored_capture.h"
#include "core/sandbox/kvm/vm.h"
#include "core/sandbox/kvm/working_set_trial.h"
#include "core/sandbox/lifecycle.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

#define TEXT_OF(number) #number
#define GREETING_FOR(port) "CONNECT " TEXT_OF(port) "\n"

WAITS static int start_sandbox(const struct shape *shape, struct sandbox **ret_sandbox,
                               struct failure *failure) {
    struct base_lease lease;
    if (shape->capture)
        return vm_restore_capture(shape, ret_sandbox, failure);
    if (shape->is_one_off || !isolation_settings()->base_snapshots || !base_acquire(shape, &lease))
        return vm_boot(shape, false, ret_sandbox, failure);

    working_set_learn_if_due(shape, &lease.files);
    int result = vm_restore_base(shape, &lease.files, ret_sandbox, failure);
    base_files_close(&lease.files);
    if (result == -ESTALE || (result < 0 && equal((*ret_sandbox)->stage, STAGE_RESTORE))) {
        base_report(&lease, failure);
        sandbox_destroy(*ret_sandbox, 0, NULL);
        return vm_boot(shape, false, ret_sandbox, failure);
    }
    if (result == 0)
        base_report(&lease, NULL);
    if (lease.waited_for_boot)
        (*ret_sandbox)->path = START_COLD;
    return result;
}

WAITS static int limit_disk(struct sandbox *sandbox, struct failure *failure) {
    return control_ask(
        sandbox, (struct vmm_request){.operation = VMM_LIMIT_DISK, .disk_rate = sandbox->disk_rate},
        NULL, failure);
}

WAITS static int attach_volumes(struct sandbox *sandbox, json_t *volumes, struct failure *failure) {
    AUTO_FDS struct message_fds files = {0};
    struct vmm_request request = {.operation = VMM_ATTACH_VOLUMES};
    for (size_t i = 0; i < MIN(json_array_size(volumes), VMM_VOLUMES_MAX); i++) {
        json_t *volume = json_array_get(volumes, i);
        struct stat status = {0};
        enum volume_form form;
        fstat(files.fds[files.count++] = vm_open_volume(volume, &form), &status);
        request.flags |= vm_volume_flags(form, i);
        json_object_set_new(volume, "is_disk", json_boolean(form >= VOLUME_EXT4));
        json_object_set_new(volume, "bytes", json_integer(status.st_size));
    }
    return control_ask(sandbox, request, &files, failure);
}

WAITS static int pause_vm(struct sandbox *sandbox, struct failure *failure) {
    return control_ask(sandbox, (struct vmm_request){.operation = VMM_PAUSE}, NULL, failure);
}

WAITS static int resume_vm(struct sandbox *sandbox, bool is_sealed, struct failure *failure) {
    return control_ask(
        sandbox,
        (struct vmm_request){.operation = VMM_RESUME, .flags = is_sealed ? VMM_FLAG_SEALED : 0},
        NULL, failure);
}

WAITS static int fetch_capture(struct stored *stored, bool starts, struct capture **ret_capture,
                               struct failure *failure) {
    struct vm_capture *capture = vm_capture_new(&kvm_backend);
    *ret_capture = &capture->capture;
    return vm_capture_fetch(capture, stored, starts && pager_is_wanted(), failure);
}

const struct backend kvm_backend = {
    .name = "kvm",
    .open = vm_open,
    .start_sandbox = start_sandbox,
    .limit_disk = limit_disk,
    .pause = pause_vm,
    .resume = resume_vm,
    .capture = vm_capture_take,
    .save_capture = vm_capture_save,
    .fetch_capture = fetch_capture,
    .attach_volumes = attach_volumes,
    .header_key = BASE_ID_KEY,
    .adopt = pager_adopt,
    .start = bases_start,
    .forget_image = bases_forget,
    .collect_files = base_cache_collect,
    .greeting = GREETING_FOR(AGENT_VSOCK_PORT),
};
