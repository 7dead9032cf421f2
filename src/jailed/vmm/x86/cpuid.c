#include "jailed/vmm/x86/cpuid.h"

#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>

#include "jailed/common/report.h"
#include "jailed/vmm/x86/cpuid_table.h"

#define KVM_ENTRIES_MAX 256
#define FAMILY(signature) ((signature) >> 8 & 0xf)

static union {
    struct kvm_cpuid2 list;
    char space[sizeof(struct kvm_cpuid2) + KVM_ENTRIES_MAX * sizeof(struct kvm_cpuid_entry2)];
} exchange;
static struct cpuid_table host, guest;

void arch_read_host_cpu(int kvm) {
    exchange.list.nent = KVM_ENTRIES_MAX;
    MUST_IOCTL(kvm, KVM_GET_SUPPORTED_CPUID, &exchange);
    host.count = 0;
    for (unsigned i = 0; i < exchange.list.nent; i++) {
        const struct kvm_cpuid_entry2 *entry = &exchange.list.entries[i];
        cpuid_add(&host, &(struct cpuid_leaf){entry->function,
                                              entry->index,
                                              {entry->eax, entry->ebx, entry->ecx, entry->edx}});
    }
}

static void give_to_vcpus(const struct vm *vm) {
    exchange.list.nent = guest.count;
    for (unsigned vcpu = 0; vcpu < vm->vcpu_count; vcpu++) {
        for (unsigned i = 0; i < guest.count; i++) {
            const struct cpuid_leaf leaf = cpuid_for_core(&guest.leaves[i], vcpu);
            exchange.list.entries[i] = (struct kvm_cpuid_entry2){
                .function = leaf.number,
                .index = leaf.subleaf,
                .flags = cpuid_has_subleaves(leaf.number) ? KVM_CPUID_FLAG_SIGNIFCANT_INDEX : 0,
                .eax = leaf.values[CPUID_EAX],
                .ebx = leaf.values[CPUID_EBX],
                .ecx = leaf.values[CPUID_ECX],
                .edx = leaf.values[CPUID_EDX],
            };
        }
        MUST_IOCTL(vm->vcpu_fds[vcpu], KVM_SET_CPUID2, &exchange);
    }
}

void cpuid_prepare_boot(const struct vm *vm) {
    const struct cpu_features offered = cpuid_features(&host),
                              chosen = features_for_boot(vm->cpu_template, &offered);
    const struct feature_names missing = features_missing(&chosen, &offered);
    if (*missing.text)
        stop("[guest] cpu is %s, and this host's CPU lacks %s",
             cpu_template_names[vm->cpu_template], missing.text);
    cpuid_build(&host, &chosen, vm->vcpu_count, &guest);
    give_to_vcpus(vm);
}

/* State 5 has the model's number and nine words of features. The rest was its host's own. */
static void load_words(struct state *state, struct cpu_features *features) {
    static const enum feature_word words[] = {BASIC_ECX,          BASIC_EDX,      STRUCTURED_EBX,
                                              STRUCTURED_ECX,     STRUCTURED_EDX, XSAVE_COMPONENTS,
                                              XSAVE_INSTRUCTIONS, EXTENDED_ECX,   EXTENDED_EDX};
    uint32_t signature = 0;
    STATE_FIELD(state, signature);
    *features = features_for_boot(FEATURES_HOST, features);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        STATE_FIELD(state, features->words[words[i]]);
    if (!state->error && FAMILY(signature) != FAMILY(cpuid_values(&host, 1, 0)[CPUID_EAX]))
        stop_as_incompatible("it was made on a CPU of another vendor");
}

/* The saved table is built again, so that it can hold nothing that a guest may not have. */
static void load(const struct vm *vm, struct state *state) {
    const struct cpu_features offered = cpuid_features(&host);
    struct cpu_features features = offered;
    struct cpuid_table saved = host;
    if (state->version == 5) {
        load_words(state, &features);
    } else {
        STATE_FIELD(state, saved);
        if (state_require(state, saved.count <= CPUID_LEAVES_MAX))
            features = cpuid_features(&saved);
    }
    if (state->error)
        return;

    features = features_for_restore(&features, &offered);
    cpuid_build(&saved, &features, vm->vcpu_count, &guest);
    const struct cpuid_refusal refusal = cpuid_compare(&guest, &host);
    if (*refusal.text)
        stop_as_incompatible(refusal.text);
    give_to_vcpus(vm);
}

void cpuid_state(const struct vm *vm, struct state *state) {
    if (state->loading)
        load(vm, state);
    else
        STATE_FIELD(state, guest);
}

uint32_t cpuid_xsave_components(void) {
    return cpuid_features(&guest).words[XSAVE_COMPONENTS];
}
