/* The KVM back end: restores the base snapshot where it can, and boots cold as the last resort. */
#include "core/sandbox/backend.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/kvm/base.h"
#include "core/sandbox/kvm/capture.h"
#include "core/sandbox/kvm/vm.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"
#include "mayfly/importer_protocol.h"

#define TEXT_OF(number) #number
#define GREETING_FOR(port) "CONNECT " TEXT_OF(port) "\n"

struct attempt {
    struct shape shape;
    struct base_lease lease;
    sandbox_callback *callback;
    void *userdata;
};

static void on_restored(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    AUTO_FREE struct attempt *attempt = userdata;
    bool base_is_to_blame =
        failure && (failure->error == -ESTALE || equal(sandbox->stage, STAGE_RESTORE));
    if (!failure || base_is_to_blame)
        base_report(&attempt->lease, failure);

    if (base_is_to_blame) {
        sandbox_destroy(sandbox, 0, NULL, NULL);
        vm_boot(&attempt->shape, false, attempt->callback, attempt->userdata);
        return;
    }
    if (attempt->lease.waited_for_boot)
        sandbox->path = START_COLD;
    attempt->callback(attempt->userdata, sandbox, failure);
}

static void on_base(void *userdata, const struct base_files *base_files,
                    const struct base_lease *lease) {
    struct attempt *attempt = userdata;
    if (base_files) {
        attempt->lease = *lease;
        vm_restore(&attempt->shape, base_files, on_restored, attempt);
    } else {
        vm_boot(&attempt->shape, false, attempt->callback, attempt->userdata);
        free(attempt);
    }
}

static void start_sandbox(const struct shape *shape, sandbox_callback *callback, void *userdata) {
    if (shape->capture) {
        vm_revive(shape, callback, userdata);
        return;
    }
    if (shape->is_one_off || !isolation_settings()->base_snapshots) {
        vm_boot(shape, false, callback, userdata);
        return;
    }
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){.shape = *shape, .callback = callback, .userdata = userdata};
    base_acquire(shape, on_base, attempt);
}

static void limit_disk(struct sandbox *sandbox, control_callback *callback, void *userdata) {
    const struct vmm_request request = {.version = VMM_PROTOCOL_VERSION,
                                        .operation = VMM_LIMIT_DISK,
                                        .disk_rate = sandbox->disk_rate};
    control_ask(sandbox, &request, NULL, callback, userdata);
}

static void attach_volumes(struct sandbox *sandbox, json_t *volumes, control_callback *callback,
                           void *userdata) {
    const struct vmm_request request = {.version = VMM_PROTOCOL_VERSION,
                                        .operation = VMM_ATTACH_VOLUMES};
    struct message_fds files = {0};
    for (size_t i = 0; i < MIN(json_array_size(volumes), VMM_VOLUMES_MAX); i++) {
        json_t *volume = json_array_get(volumes, i);
        struct stat status = {0};
        fstat(files.fds[files.count++] = vm_open_volume(volume), &status);
        json_object_set_new(volume, "bytes", json_integer(status.st_size));
    }
    control_ask(sandbox, &request, &files, callback, userdata);
    message_fds_close(&files);
}

static void pause_vm(struct sandbox *sandbox, control_callback *callback, void *userdata) {
    control_ask(sandbox, &(struct vmm_request){VMM_PROTOCOL_VERSION, VMM_PAUSE}, NULL, callback,
                userdata);
}

static void resume_vm(struct sandbox *sandbox, bool is_sealed, control_callback *callback,
                      void *userdata) {
    const struct vmm_request request = {VMM_PROTOCOL_VERSION, VMM_RESUME,
                                        is_sealed ? VMM_FLAG_SEALED : 0};
    control_ask(sandbox, &request, NULL, callback, userdata);
}

const struct backend kvm_backend = {
    .name = "kvm",
    .open = vm_open,
    .start = bases_start,
    .start_sandbox = start_sandbox,
    .limit_disk = limit_disk,
    .attach_volumes = attach_volumes,
    .forget_image = bases_forget,
    .pause = pause_vm,
    .resume = resume_vm,
    .capture = vm_capture,
    .greeting = GREETING_FOR(AGENT_VSOCK_PORT),
};
