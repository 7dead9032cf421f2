#include "jailed/vmm/vcpus.h"

#include <errno.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "jailed/common/report.h"
#include "jailed/vmm/bus.h"
#include "jailed/vmm/exits.h"

#define STACK_BYTES (256 * KIB)

struct vcpu {
    int fd;
    pid_t thread;
    struct kvm_run *run;
};

static struct vcpu vcpus[VMM_VCPUS_MAX];
static unsigned count, parked;
static bool running;
static pid_t process;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void wait_while_parked(void) {
    if (running)
        return;
    parked++;
    pthread_cond_broadcast(&changed);
    while (!running)
        pthread_cond_wait(&changed, &bus_lock);
    parked--;
}

static void *run_vcpu(void *userdata) {
    struct vcpu *vcpu = userdata;
    pthread_mutex_lock(&bus_lock);
    vcpu->thread = gettid();
    wait_while_parked();
    for (;;) {
        pthread_mutex_unlock(&bus_lock);
        int error = ioctl(vcpu->fd, KVM_RUN, 0) < 0 ? errno : 0;
        pthread_mutex_lock(&bus_lock);

        /* An access is complete only once KVM_RUN has been entered again, so a vCPU parks on EINTR
         * alone. EAGAIN: it has just received its start-up interrupt. */
        if (error == 0)
            exit_serve(vcpu->run);
        else if (error == EINTR)
            wait_while_parked();
        else if (error != EAGAIN)
            must(-error, "KVM_RUN");
    }
    return NULL;
}

static void wait_until_parked(void) {
    while (parked < count)
        pthread_cond_wait(&changed, &bus_lock);
}

static void on_kick(int signal) {
}

void vcpus_create(struct vm *vm, int kvm) {
    process = getpid();
    count = vm->vcpu_count;
    must_call(sigaction(VCPU_KICK_SIGNAL, &(struct sigaction){.sa_handler = on_kick}, NULL),
              "sigaction");
    size_t run_size = MUST_IOCTL(kvm, KVM_GET_VCPU_MMAP_SIZE, 0);

    for (unsigned i = 0; i < count; i++) {
        struct vcpu *vcpu = &vcpus[i];
        vm->vcpu_fds[i] = vcpu->fd = MUST_IOCTL(vm->fd, KVM_CREATE_VCPU, i);
        vcpu->run = mmap(NULL, run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);
        must_call(vcpu->run == MAP_FAILED ? -1 : 0, "mapping a vCPU");
    }

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (unsigned i = 0; i < count; i++) {
        pthread_t thread;
        must(-pthread_create(&thread, &attributes, run_vcpu, &vcpus[i]), "starting a vCPU thread");
    }
    wait_until_parked();
}

static void set_running(bool value) {
    running = value;
    for (unsigned i = 0; i < count; i++)
        __atomic_store_n(&vcpus[i].run->immediate_exit, !value, __ATOMIC_SEQ_CST);
}

void vcpus_run(void) {
    set_running(true);
    pthread_cond_broadcast(&changed);
}

void vcpus_park(void) {
    set_running(false);
    for (unsigned i = 0; i < count; i++)
        must_call(tgkill(process, vcpus[i].thread, VCPU_KICK_SIGNAL), "tgkill");
    wait_until_parked();
}
