#include "vmm/x86/cpuid.h"

#include <asm/kvm_para.h>
#include <cpuid.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>

#include "jailed/report.h"
#include "vmm/arch.h"

#define ENTRIES_MAX 256
#define BIT(number) (1u << (number))

/* Leaf 1. */
#define ECX_MONITOR BIT(3)
#define ECX_VMX BIT(5)
#define ECX_PERFORMANCE_CAPABILITIES BIT(15)
#define ECX_TSC_DEADLINE BIT(24)
#define ECX_HYPERVISOR BIT(31)
#define EDX_HYPER_THREADING BIT(28)
/* Leaf 7. */
#define ECX_SHADOW_STACK BIT(7)
#define EDX_BRANCH_TRACKING BIT(20)
/* Leaf 0x80000001. */
#define ECX_MULTI_CORE BIT(1)
#define ECX_SVM BIT(2)
#define ECX_TOPOLOGY BIT(22)
#define ECX_PERFORMANCE_COUNTERS BIT(23)

/* Those whose state msr.c saves. Asynchronous page faults would not survive a restore. */
#define PARAVIRTUAL_FEATURES                                                   \
    (BIT(KVM_FEATURE_CLOCKSOURCE2) | BIT(KVM_FEATURE_CLOCKSOURCE_STABLE_BIT) | \
     BIT(KVM_FEATURE_NOP_IO_DELAY) | BIT(KVM_FEATURE_PV_EOI) | BIT(KVM_FEATURE_PV_UNHALT))

/* The words that name the model and its features. */
struct features {
    uint32_t model, basic[2], structured[3], xsave[2], extended[2];
};

static struct features features;

/* QEMU's emulated AMD-V does not intercept XSETBV, so a guest's XCR0 would become its host's. */
static bool host_is_emulated(void) {
    uint32_t highest, name[3];
    __cpuid(KVM_CPUID_SIGNATURE, highest, name[0], name[1], name[2]);
    return memcmp(name, "TCGTCGTCGTCG", sizeof name) == 0;
}

/* Each vCPU is a package of its own. There is no nesting and no performance counter. */
static void adjust(struct kvm_cpuid_entry2 *entry, unsigned vcpu) {
    switch (entry->function) {
    case 1:
        entry->ebx = (entry->ebx & 0xffff) | 1 << 16 | vcpu << 24;
        entry->ecx |= ECX_TSC_DEADLINE | ECX_HYPERVISOR;
        entry->ecx &= ~(ECX_MONITOR | ECX_VMX | ECX_PERFORMANCE_CAPABILITIES);
        entry->edx &= ~EDX_HYPER_THREADING;
        if (host_is_emulated())
            entry->ecx &= ~(bit_XSAVE | bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C);
        break;
    case 4:
    case 0x8000001d:
        entry->eax &= 0x3fff; /* no cache is shared */
        break;
    case 7:
        if (entry->index == 0) {
            entry->ecx &= ~ECX_SHADOW_STACK;
            entry->edx &= ~EDX_BRANCH_TRACKING;
        }
        break;
    case 0xb:
    case 0x1f:
        entry->eax = entry->ebx = entry->ecx = 0;
        entry->edx = vcpu;
        break;
    case KVM_CPUID_FEATURES:
        entry->eax &= PARAVIRTUAL_FEATURES;
        entry->edx = 0;
        break;
    case 0x80000001:
        entry->ecx &= ~(ECX_MULTI_CORE | ECX_SVM | ECX_TOPOLOGY | ECX_PERFORMANCE_COUNTERS);
        break;
    case 0x80000008:
        entry->ecx = 0;
        break;
    case 0x80000007: /* with no invariant TSC the guest keeps time by kvmclock, which we restore */
    case 0xa:
    case 0x8000000a:
    case 0x8000001e:
    case 0x80000022:
        entry->eax = entry->ebx = entry->ecx = entry->edx = 0;
        break;
    default:
        break;
    }
}

static void note_features(const struct kvm_cpuid_entry2 *entry) {
    if (entry->function == 1) {
        features.model = entry->eax;
        features.basic[0] = entry->ecx;
        features.basic[1] = entry->edx;
    } else if (entry->function == 7 && entry->index == 0) {
        features.structured[0] = entry->ebx;
        features.structured[1] = entry->ecx;
        features.structured[2] = entry->edx;
    } else if (entry->function == 0xd && entry->index < ARRAY_SIZE(features.xsave)) {
        features.xsave[entry->index] = entry->eax;
    } else if (entry->function == 0x80000001) {
        features.extended[0] = entry->ecx;
        features.extended[1] = entry->edx;
    }
}

void arch_configure_vcpus(const struct vm *vm, int kvm) {
    static union {
        struct kvm_cpuid2 cpuid;
        char space[sizeof(struct kvm_cpuid2) + ENTRIES_MAX * sizeof(struct kvm_cpuid_entry2)];
    } table;
    table.cpuid.nent = ENTRIES_MAX;
    MUST_IOCTL(kvm, KVM_GET_SUPPORTED_CPUID, &table);

    for (unsigned vcpu = 0; vcpu < vm->vcpu_count; vcpu++) {
        for (unsigned i = 0; i < table.cpuid.nent; i++) {
            adjust(&table.cpuid.entries[i], vcpu);
            note_features(&table.cpuid.entries[i]);
        }
        MUST_IOCTL(vm->vcpu_fds[vcpu], KVM_SET_CPUID2, &table);
    }
}

void cpuid_state(struct state *state) {
    struct features saved = features;
    STATE_FIELD(state, saved);
    if (memcmp(&saved, &features, sizeof saved) != 0)
        stop_as_incompatible("it was made on a CPU of another model, or with other features");
}
