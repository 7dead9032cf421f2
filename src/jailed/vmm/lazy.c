#include "jailed/vmm/lazy.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "jailed/common/report.h"
#include "lib/cleanup.h"
#include "lib/message.h"
#include "mayfly/layer_format.h"
#include "mayfly/vmm_protocol.h"

#define STACK_BYTES (64 * KIB)

static int faults = -1, cores;
static struct pager_greeting greeting;
static pthread_barrier_t has_started;

static bool lend_once(void) {
    poll(&(struct pollfd){cores, POLLIN}, 1, -1);
    AUTO_CLOSE int core = accept4(cores, NULL, NULL, SOCK_CLOEXEC);
    return core >= 0 &&
           message_send(core, &greeting, sizeof greeting, &(struct message_fds){{faults}, 1}) ==
               0 &&
           message_receive(core, &(char){0}, 1, NULL) == 0;
}

/* The filter lets no thread start or end. */
static void *lend(void *userdata) {
    struct guest_memory *memory = userdata;
    pthread_barrier_wait(&has_started);
    while (!lend_once()) {
    }
    __atomic_store_n(&memory->is_lazy, false, __ATOMIC_RELAXED);
    close(faults);
    close(cores);
    for (;;)
        poll(NULL, 0, -1);
    return NULL;
}

void lazy_start(struct guest_memory *memory, int listener) {
    memory->is_lazy = true;
    cores = listener;
    greeting.memory_address = (uintptr_t)memory->mapping;
    faults = MUST_IOCTL(VMM_USERFAULT_FD, USERFAULTFD_IOC_NEW, O_CLOEXEC | O_NONBLOCK);
    MUST_IOCTL(faults, UFFDIO_API, (&(struct uffdio_api){.api = UFFD_API}));

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_barrier_init(&has_started, NULL, 2);
    must(-pthread_create(&thread, &attributes, lend, memory), "starting a thread");
    pthread_barrier_wait(&has_started);
}

int lazy_register(void *start, uint64_t size) {
    struct uffdio_register range = {{(uintptr_t)start, size}, UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(faults, UFFDIO_REGISTER, &range) < 0 ? -errno : 0;
}
