#include "core/sandbox/kvm/capture.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/layers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/wait.h"

struct receipt {
    struct vm_capture *capture;
    int stream;
};

static void free_capture(struct capture *common) {
    AUTO_FREE struct vm_capture *capture = (struct vm_capture *)common;
    close_fd(&capture->state);
    for (unsigned i = 0; i < capture->layer_count; i++)
        close_fd(&capture->layers[i]);
    stored_release(&capture->lazy_source);
}

struct vm_capture *vm_capture_new(const struct backend *backend) {
    struct vm_capture *capture = NEW(struct vm_capture);
    AUTO_CLOSE int fd = memfd_create("state", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool is_made = fd >= 0 && ftruncate(fd, VMM_STATE_BYTES_MAX) == 0 &&
                   fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) == 0;
    *capture =
        (struct vm_capture){{backend, 1, free_capture}, .state = is_made ? take_fd(&fd) : -errno};
    return capture;
}

int vm_capture_add_layer(struct vm_capture *capture) {
    int *layer = &capture->layers[capture->layer_count++];
    *layer = -1;
    return fcntl(capture->state, F_ADD_SEALS, F_SEAL_WRITE) < 0 ? -errno : draft_create(layer);
}

static int copy_layers(struct vm_capture *capture, const struct vm_capture *below) {
    for (; capture->layer_count < below->layer_count; capture->layer_count++) {
        unsigned i = capture->layer_count;
        if ((capture->layers[i] = fcntl(below->layers[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return -errno;
    }
    return 0;
}

static int receive(void *userdata, struct failure *failure) {
    const struct receipt *receipt = userdata;
    AUTO_CLOSE int layer = vm_capture_add_layer(receipt->capture);
    return layer < 0 ? fail_because(failure, layer, "cannot write the session's pages")
                     : layer_receive(layer, &receipt->capture->shape, receipt->stream,
                                     receipt->capture->deadline, failure);
}

int vm_capture_begin(struct vm_capture *capture, struct sandbox *sandbox, uint32_t flags,
                     struct failure *failure) {
    AUTO_CLOSE int ours = -1, theirs = capture_open_stream(&ours);
    capture->shape = (struct layer_shape){sandbox->disk_bytes, sandbox->memory_bytes};
    capture->deadline =
        monotonic_now() + capture_patience(sandbox->disk_bytes + sandbox->memory_bytes);
    if (capture->state < 0 || theirs < 0)
        return fail_because(failure, MIN(capture->state, theirs), "cannot begin a capture");
    return control_ask(sandbox, (struct vmm_request){.operation = VMM_CAPTURE, .flags = flags},
                       &(struct message_fds){{capture->state, theirs}, VMM_FD_CAPTURE_COUNT},
                       failure)
               ?: take_fd(&ours);
}

int vm_capture_take(struct sandbox *sandbox, bool is_whole, struct capture **ret_capture,
                    struct failure *failure) {
    struct vm_capture *capture = vm_capture_new(sandbox->backend);
    const struct vm_capture *below = (const struct vm_capture *)sandbox->lineage;
    *ret_capture = &capture->capture;
    capture->base_id = base_id_of(sandbox->id);
    is_whole |= !below || below->layer_count == LAYERS_MAX;
    if (!is_whole && copy_layers(capture, below) < 0)
        return fail_errno(failure, "cannot begin a capture");
    AUTO_CLOSE int stream =
        vm_capture_begin(capture, sandbox, is_whole ? VMM_FLAG_WHOLE : 0, failure);
    return stream < 0 ? stream
                      : task_offload(submit_lone_job, receive, &(struct receipt){capture, stream},
                                     failure);
}
