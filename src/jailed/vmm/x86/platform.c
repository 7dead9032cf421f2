/* What KVM keeps for us: the interrupt controllers, the clock and the vCPUs' registers. The order
 * of the calls below matters; each follows Documentation/virt/kvm/api.rst. */
#include <errno.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "jailed/common/report.h"
#include "jailed/vmm/arch.h"
#include "jailed/vmm/x86/cpuid.h"
#include "jailed/vmm/x86/msr.h"

/* In words: the header's mask of the components that are not in their first state. */
#define XSAVE_IN_USE 128
#define XSAVE_X87_AND_SSE 3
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

/* It would be larger only with AMX. */
static struct kvm_xsave xsave;
static bool can_scale_tsc;
/* What the guest measured at its boot; zero until it is first saved or loaded. */
static uint32_t guest_tsc_khz;

static bool has_extension(const struct vm *vm, int extension) {
    return ioctl(vm->fd, KVM_CHECK_EXTENSION, extension) > 0;
}

void arch_create_platform(const struct vm *vm) {
    MUST_IOCTL(vm->fd, KVM_SET_TSS_ADDR, INTEL_TSS_BASE);
    MUST_IOCTL(vm->fd, KVM_CREATE_IRQCHIP, 0);
    can_scale_tsc = has_extension(vm, KVM_CAP_TSC_CONTROL);

    /* AMD's first four counters have no bit in CPUID. A host that lacks this has them off. */
    struct kvm_enable_cap no_counters = {KVM_CAP_PMU_CAPABILITY, .args = {KVM_PMU_CAP_DISABLE}};
    if (has_extension(vm, KVM_CAP_PMU_CAPABILITY))
        MUST_IOCTL(vm->fd, KVM_ENABLE_CAP, &no_counters);
}

static void save_vcpu(int vcpu, struct state *state) {
    struct vcpu_state saved = {0};
    /* First, since it can deliver a pending INIT or SIPI, which changes the rest. */
    MUST_IOCTL(vcpu, KVM_GET_MP_STATE, &saved.run_state);
    MUST_IOCTL(vcpu, KVM_GET_REGS, &saved.registers);
    MUST_IOCTL(vcpu, KVM_GET_SREGS, &saved.special);
    MUST_IOCTL(vcpu, KVM_GET_XSAVE, &xsave);
    MUST_IOCTL(vcpu, KVM_GET_XCRS, &saved.extended_control);
    MUST_IOCTL(vcpu, KVM_GET_DEBUGREGS, &saved.debug);
    MUST_IOCTL(vcpu, KVM_GET_LAPIC, &saved.apic);
    /* Last, since the calls above can change it. */
    MUST_IOCTL(vcpu, KVM_GET_VCPU_EVENTS, &saved.events);

    STATE_FIELD(state, saved);
    STATE_FIELD(state, xsave);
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
    STATE_FIELD(state, xsave);
    if (state->error)
        return;
    /* Its first host may have added components of its own, which this one would refuse. */
    xsave.region[XSAVE_IN_USE] &= cpuid_xsave_components() | XSAVE_X87_AND_SSE;

    MUST_IOCTL(vcpu, KVM_SET_MP_STATE, &saved.run_state);
    MUST_IOCTL(vcpu, KVM_SET_REGS, &saved.registers);
    MUST_IOCTL(vcpu, KVM_SET_SREGS, &saved.special);
    MUST_IOCTL(vcpu, KVM_SET_XSAVE, &xsave);
    MUST_IOCTL(vcpu, KVM_SET_XCRS, &saved.extended_control);
    MUST_IOCTL(vcpu, KVM_SET_DEBUGREGS, &saved.debug);
    MUST_IOCTL(vcpu, KVM_SET_LAPIC, &saved.apic);
    msr_state(vcpu, state);
    MUST_IOCTL(vcpu, KVM_SET_VCPU_EVENTS, &saved.events);
    excuse_silence(vcpu);
}

/* The guest programs its timers by the rate that it measured at its boot. */
static void set_tsc_rate(const struct vm *vm, int64_t host_khz) {
    if (llabs(host_khz - guest_tsc_khz) <= host_khz / TSC_TOLERANCE_PARTS)
        return;
    char why[128];
    snprintf(why, sizeof why, "its TSC runs at %u kHz, and this host's at %ld, without TSC scaling",
             guest_tsc_khz, host_khz);
    for (unsigned i = 0; i < vm->vcpu_count; i++)
        if (!can_scale_tsc || ioctl(vm->vcpu_fds[i], KVM_SET_TSC_KHZ, guest_tsc_khz) < 0)
            stop_as_incompatible(why);
}

static void cpu_state(const struct vm *vm, struct state *state) {
    cpuid_state(vm, state);

    uint32_t host_khz = MUST_IOCTL(vm->vcpu_fds[0], KVM_GET_TSC_KHZ, 0), xsave_size = sizeof xsave;
    guest_tsc_khz = guest_tsc_khz ?: host_khz;
    STATE_FIELD(state, guest_tsc_khz);
    STATE_FIELD(state, xsave_size);
    if (state_require(state, xsave_size == sizeof xsave) && state->loading)
        set_tsc_rate(vm, host_khz);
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
