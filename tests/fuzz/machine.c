#include "machine.h"

#include <setjmp.h>
#include <sys/socket.h>

#include "jailed/vmm/machine.h"
#include "jailed/vmm/vcpus.h"
#include "lib/poller.h"

struct vmm_request machine_request;
int machine_fds[VMM_FD_RESTORE_COUNT + 1];

static jmp_buf *way_out;

/* These take the place of jailed/vmm/vcpus.c. */
void vcpus_create(struct vm *vm, int kvm) {
}

void vcpus_run(void) {
}

void vcpus_park(void) {
}

WRAP(_exit);
_Noreturn void __wrap__exit(int status) {
    if (way_out)
        longjmp(*way_out, 1);
    __real__exit(status);
    abort();
}

bool machine_survives(void (*action)(struct input *input), struct input *input) {
    jmp_buf here;
    way_out = &here;
    if (setjmp(here) == 0) {
        action(input);
        way_out = NULL;
        return true;
    }
    way_out = NULL;
    return false;
}

void machine_turn(void) {
    poller_wait(0);
    poller_dispatch();
}

static int make_disk(const char *name) {
    int fd = make_file(name, "", 0);
    CHECK(ftruncate(fd, TEST_DISK_BYTES) == 0);
    return fd;
}

void machine_prepare(uint64_t memory_bytes) {
    machine_request = (struct vmm_request){.operation = VMM_RESTORE,
                                           .flags = VMM_FLAG_MAP_IMAGE,
                                           .vcpus = 1,
                                           .memory_bytes = memory_bytes,
                                           .image_bytes = TEST_DISK_BYTES,
                                           .disk_bytes = TEST_DISK_BYTES,
                                           .layer_count = 1};
    machine_fds[VMM_FD_VSOCK_LISTENER] = listen_at(TEST_VSOCK, SOCK_STREAM);
    machine_fds[VMM_FD_CONSOLE] = make_file("console", "", 0);
    machine_fds[VMM_FD_IMAGE] = make_disk("image");
    machine_fds[VMM_FD_DISK] = make_disk("disk");
    machine_fds[VMM_FD_BASE_DISK] = make_disk("base");
    machine_fds[VMM_FD_RESTORE_COUNT] = make_disk("layer");
    CHECK(poller_init() == 0);
    machine_create(&machine_request, machine_fds);
}
