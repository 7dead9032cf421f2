/* What KVM keeps for us: the interrupt controllers, the clock and the vCPUs' registers. The order
 * of the calls below matters; each follows Documentation/virt/kvm/api.rst. */
#include <errno.h>
#include <linux/kvm.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "jailed/report.h"
#include "vmm/arch.h"
#include "vmm/x86/cpuid.h"
#include "vmm/x86/msr.h"

#define XSAVE_BYTES_MAX 16384
/* A host measures its TSC afresh at each boot, and comes out a little different. */
#define TSC_TOLERANCE_PARTS 1000

struct vcpu_state {
    struct kvm_mp_state run_state;
    struct kvm_regs registers;
    struct kvm_sregs special;
    struct kvm_xcrs extended_control;
    struct kvm_debugregs debug;
    struct kvm_lapic_state apic;
    struct kvm_vcpu_events events;
};

static uint64_t xsave[XSAVE_BYTES_MAX / sizeof(uint64_t)];
static bool has_xsave2;
static uint32_t xsave_size;

void arch_create_platform(const struct vm *vm) {
    MUST_IOCTL(vm->fd, KVM_SET_TSS_ADDR, INTEL_TSS_BASE);
    MUST_IOCTL(vm->fd, KVM_CREATE_IRQCHIP, 0);

    int size = ioctl(vm->fd, KVM_CHECK_EXTENSION, KVM_CAP_XSAVE2);
    has_xsave2 = size > 0;
    xsave_size = has_xsave2 ? (uint32_t)size : sizeof(struct kvm_xsave);
    if (xsave_size > sizeof xsave)
        stop("this CPU's XSAVE area, of %u bytes, is too large", xsave_size);
}

static void save_vcpu(int vcpu, struct state *state) {
    struct vcpu_state saved = {0};
    /* First, since it can deliver a pending INIT or SIPI, which changes the rest. */
    MUST_IOCTL(vcpu, KVM_GET_MP_STATE, &saved.run_state);
    MUST_IOCTL(vcpu, KVM_GET_REGS, &saved.registers);
    MUST_IOCTL(vcpu, KVM_GET_SREGS, &saved.special);
    must_call(ioctl(vcpu, has_xsave2 ? KVM_GET_XSAVE2 : KVM_GET_XSAVE, xsave), "KVM_GET_XSAVE");
    MUST_IOCTL(vcpu, KVM_GET_XCRS, &saved.extended_control);
    MUST_IOCTL(vcpu, KVM_GET_DEBUGREGS, &saved.debug);
    MUST_IOCTL(vcpu, KVM_GET_LAPIC, &saved.apic);
    /* Last, since the calls above can change it. */
    MUST_IOCTL(vcpu, KVM_GET_VCPU_EVENTS, &saved.events);

    STATE_FIELD(state, saved);
    state_bytes(state, xsave, xsave_size);
    msr_state(vcpu, state);
}

/* Tells the guest's watchdogs that it was stopped. EINVAL: it does not use kvmclock. */
static void excuse_silence(int vcpu) {
    if (ioctl(vcpu, KVM_KVMCLOCK_CTRL, 0) < 0 && errno != EINVAL)
        must(-errno, "KVM_KVMCLOCK_CTRL");
}

/* KVM checks these values as it checks any from a VMM. */
static void load_vcpu(int vcpu, struct state *state) {
    struct vcpu_state saved;
    STATE_FIELD(state, saved);
    state_bytes(state, xsave, xsave_size);
    if (state->error)
        return;

    MUST_IOCTL(vcpu, KVM_SET_MP_STATE, &saved.run_state);
    MUST_IOCTL(vcpu, KVM_SET_REGS, &saved.registers);
    MUST_IOCTL(vcpu, KVM_SET_SREGS, &saved.special);
    MUST_IOCTL(vcpu, KVM_SET_XSAVE, xsave);
    MUST_IOCTL(vcpu, KVM_SET_XCRS, &saved.extended_control);
    MUST_IOCTL(vcpu, KVM_SET_DEBUGREGS, &saved.debug);
    MUST_IOCTL(vcpu, KVM_SET_LAPIC, &saved.apic);
    msr_state(vcpu, state);
    MUST_IOCTL(vcpu, KVM_SET_VCPU_EVENTS, &saved.events);
    excuse_silence(vcpu);
}

static void cpu_state(const struct vm *vm, struct state *state) {
    cpuid_state(state);

    int64_t frequency = MUST_IOCTL(vm->vcpu_fds[0], KVM_GET_TSC_KHZ, 0);
    uint32_t saved_frequency = frequency, saved_xsave_size = xsave_size;
    STATE_FIELD(state, saved_frequency);
    STATE_FIELD(state, saved_xsave_size);
    if (llabs(frequency - saved_frequency) > frequency / TSC_TOLERANCE_PARTS)
        stop_as_incompatible("it was made on a CPU with another TSC frequency");
    state_require(state, saved_xsave_size == xsave_size);
}

uint64_t arch_read_clock(const struct vm *vm) {
    struct kvm_clock_data clock = {0};
    MUST_IOCTL(vm->fd, KVM_GET_CLOCK, &clock);
    return clock.clock;
}

void arch_set_clock_back(const struct vm *vm, uint64_t time) {
    MUST_IOCTL(vm->fd, KVM_SET_CLOCK, (&(struct kvm_clock_data){.clock = time}));
    for (unsigned i = 0; i < vm->vcpu_count; i++)
        excuse_silence(vm->vcpu_fds[i]);
}

static void clock_state(const struct vm *vm, struct state *state) {
    struct kvm_clock_data clock = {0};
    if (!state->loading)
        MUST_IOCTL(vm->fd, KVM_GET_CLOCK, &clock);
    STATE_FIELD(state, clock.clock);
    /* With no flags, the guest's monotonic time goes on from where it stopped. */
    if (state->loading && !state->error)
        MUST_IOCTL(vm->fd, KVM_SET_CLOCK, &clock);
}

static void interrupt_chip_state(const struct vm *vm, struct state *state, uint32_t id) {
    struct kvm_irqchip chip = {.chip_id = id};
    if (!state->loading)
        MUST_IOCTL(vm->fd, KVM_GET_IRQCHIP, &chip);
    STATE_FIELD(state, chip.chip);
    if (state->loading && !state->error)
        MUST_IOCTL(vm->fd, KVM_SET_IRQCHIP, &chip);
}

void arch_state(const struct vm *vm, struct state *state) {
    cpu_state(vm, state);
    for (unsigned i = 0; i < vm->vcpu_count; i++)
        (state->loading ? load_vcpu : save_vcpu)(vm->vcpu_fds[i], state);
    clock_state(vm, state);
    for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; id++)
        interrupt_chip_state(vm, state, id);
}
