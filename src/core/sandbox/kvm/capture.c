#include "core/sandbox/kvm/capture.h"

#include <fcntl.h>
#include <string.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/workers.h"

struct taking {
    struct job job;
    char id[SANDBOX_ID_CAPACITY];
    struct capture *capture;
    struct layer_shape shape;
    uint64_t deadline;
    int stream;
    struct failure failure;
    capture_callback *callback;
    void *userdata;
};

static void receive(struct job *job) {
    struct taking *taking = CONTAINER_OF(job, struct taking, job);
    struct capture *capture = taking->capture;
    capture->base_id = base_id_of(taking->id);
    capture->layers[capture->layer_count] = -1;
    AUTO_CLOSE int layer = draft_create(&capture->layers[capture->layer_count++]);
    int result = layer < 0 ? layer : capture_state_seal(capture->state);
    if (result < 0)
        fail_because(&taking->failure, result, "cannot write the session's pages");
    else
        layer_receive(layer, &taking->shape, taking->stream, taking->deadline, &taking->failure);
}

static void finish(struct job *job) {
    AUTO_FREE struct taking *taking = CONTAINER_OF(job, struct taking, job);
    bool failed = taking->failure.error != 0;
    close_fd(&taking->stream);
    if (failed)
        capture_unref(taking->capture);
    taking->callback(taking->userdata, failed ? NULL : taking->capture,
                     failed ? &taking->failure : NULL);
}

static void on_state_written(void *userdata, const struct failure *failure) {
    struct taking *taking = userdata;
    if (failure) {
        taking->failure = *failure;
        finish(&taking->job);
    } else {
        submit_lone_job(&taking->job, receive, finish);
    }
}

void vm_capture(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                capture_callback *callback, void *userdata) {
    struct taking *taking = NEW(struct taking);
    uint64_t patience = capture_patience(shape->disk_bytes + shape->memory_bytes);
    *taking = (struct taking){.capture = capture_new(),
                              .shape = *shape,
                              .deadline = monotonic_now() + patience,
                              .stream = -1,
                              .callback = callback,
                              .userdata = userdata};
    memcpy(taking->id, sandbox->id, sizeof taking->id);

    struct capture *capture = taking->capture;
    const struct capture *below = sandbox->lineage;
    is_whole |= !below || below->layer_count == LAYERS_MAX;
    capture->state = capture_state_create();
    AUTO_CLOSE int stream = capture_open_stream(&taking->stream);
    int result = MIN(capture->state, stream);
    for (; !is_whole && result >= 0 && capture->layer_count < below->layer_count;
         capture->layer_count++)
        if ((capture->layers[capture->layer_count] =
                 fcntl(below->layers[capture->layer_count], F_DUPFD_CLOEXEC, 0)) < 0)
            result = -errno;
    if (result < 0) {
        fail_because(&taking->failure, result, "cannot begin a capture");
        finish(&taking->job);
        return;
    }
    const struct vmm_request request = {VMM_PROTOCOL_VERSION, VMM_CAPTURE,
                                        is_whole ? VMM_FLAG_WHOLE : 0};
    control_ask(sandbox, &request,
                &(struct message_fds){{capture->state, stream}, VMM_FD_CAPTURE_COUNT},
                on_state_written, taking);
}
