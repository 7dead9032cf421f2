/* What a VMM loads: a state file, a layer and a kernel. A guest then runs on what was accepted. */
#include <fcntl.h>

#include "guest.h"
#include "jailed/vmm/machine.h"
#include "kvm.h"
#include "lib/io.h"
#include "machine.h"
#include "mayfly/layer_format.h"

#define MEMORY_BYTES (VMM_MEMORY_MIB_MIN * MIB)
#define LAYER_FD machine_fds[VMM_FD_RESTORE_COUNT]
#define TRAILER_OFFSET (TEST_DISK_BYTES + MEMORY_BYTES)

static struct buffer saved;
/* The VMM closes these, unless it stops first. */
static int files[2];

void fuzz_prepare(void) {
    machine_prepare(MEMORY_BYTES);
    for (unsigned device = 0; device < DEVICE_COUNT; device++)
        guest_start_device(device, 0, 16);
    machine_capture_state(make_file("state", "", 0), false);
    CHECK(read_file("state", VMM_STATE_BYTES_MAX, &saved) == 0);
}

static void set_trailer(struct input trailer) {
    CHECK(ftruncate(LAYER_FD, TRAILER_OFFSET) == 0);
    CHECK(write_all_at(LAYER_FD, trailer.data, trailer.size, TRAILER_OFFSET) == 0);
}

/* Most of a state is KVM's. The devices' part comes last, so places count from the end. */
static void patch_state(struct input patch) {
    size_t place = saved.size - take_number(&patch, 2) % (saved.size + 1);
    if (patch.size == 0)
        CHECK(ftruncate(files[0], (off_t)place) == 0);
    CHECK(write_all_at(files[0], patch.data, patch.size, place) == 0);
}

static void restore(struct input *unused) {
    machine_fds[VMM_FD_BASE_STATE] = files[0];
    machine_fds[VMM_FD_BASE_MEMORY] = files[1];
    machine_restore(&machine_request, machine_fds);
}

static void boot(struct input *kernel) {
    CHECK(ftruncate(files[0], 0) == 0 &&
          write_all_at(files[0], kernel->data, kernel->size, 0) == 0);
    CHECK(ftruncate(files[1], 0) == 0);
    machine_boot((int[]){[VMM_FD_KERNEL] = files[0], [VMM_FD_INITRAMFS] = files[1]});
}

void fuzz(struct input *input) {
    const struct layer_trailer empty = {LAYER_FORMAT_VERSION};
    set_trailer((struct input){(const char *)&empty, sizeof empty});
    files[0] = make_file("state", saved.data, saved.size);
    files[1] = make_file("memory", "", 0);
    CHECK(ftruncate(files[1], MEMORY_BYTES) == 0);

    struct input data = {""};
    int step;
    while ((step = take_step(input, &data)) == 'S' || step == 'L')
        (step == 'S' ? patch_state : set_trailer)(data);
    if (machine_survives(step == 'K' ? boot : restore, &data)) {
        machine_survives(guest_play, step == 'G' ? &data : input);
    } else {
        close(files[0]);
        close(files[1]);
    }
    guest_reset();
}
