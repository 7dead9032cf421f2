#include "jailed/vmm/x86/msr.h"

#include <asm/kvm_para.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>

#include "jailed/common/report.h"

#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT_TYPE 0x2ff
#define MSR_TSC_DEADLINE 0x6e0
#define FAST_STRINGS 1
#define MTRR_ON_WRITE_BACK 0x806

/* All that a guest with our CPUID can change, in the order of their restoring. KVM's own list
 * lacks the MTRRs and XSS, and has much that such a guest cannot use. */
static const struct {
    uint32_t first, count;
} saved_ranges[] = {
    {0x10, 1},       /* TSC */
    {0x3b, 1},       /* TSC_ADJUST */
    {0x48, 1},       /* SPEC_CTRL */
    {0xe1, 1},       /* UMWAIT_CONTROL */
    {0x122, 1},      /* TSX_CTRL */
    {0x140, 1},      /* MISC_FEATURES_ENABLES */
    {0x174, 3},      /* SYSENTER */
    {0x1c4, 2},      /* XFD */
    {0x200, 16},     /* variable MTRRs */
    {0x250, 1},      /* fixed MTRRs: 64 KiB */
    {0x258, 2},      /* 16 KiB */
    {0x268, 8},      /* 4 KiB */
    {0x277, 1},      /* PAT */
    {0xda0, 1},      /* XSS */
    {0xc0000081, 4}, /* SYSCALL */
    {0xc0000102, 2}, /* KERNEL_GS_BASE, TSC_AUX */
    {0xc0010015, 1}, /* HWCR */
    {0xc001011f, 1}, /* VIRT_SPEC_CTRL */
    {0xc0011029, 1}, /* DE_CFG */
    {MSR_MISC_ENABLE, 1},
    {MSR_MTRR_DEFAULT_TYPE, 1},
    {MSR_KVM_SYSTEM_TIME_NEW, 1},
    {MSR_KVM_PV_EOI_EN, 1},
};

#define MSRS_MAX 64

union msr_table {
    struct kvm_msrs list;
    char space[sizeof(struct kvm_msrs) + MSRS_MAX * sizeof(struct kvm_msr_entry)];
};

static void add(union msr_table *table, uint32_t index, uint64_t value) {
    table->list.entries[table->list.nmsrs++] =
        (struct kvm_msr_entry){.index = index, .data = value};
}

/* KVM stops at the first register that it refuses, and returns how many it took. Some that a CPU
 * lacks can be read, as zero, and not written: those are passed over. */
static void set_all(int vcpu, union msr_table *table) {
    struct kvm_msr_entry *entries = table->list.entries;
    for (uint32_t taken; (taken = MUST_IOCTL(vcpu, KVM_SET_MSRS, table)) < table->list.nmsrs;) {
        if (entries[taken].data != 0)
            stop("KVM refused MSR %#x", entries[taken].index);
        table->list.nmsrs -= taken + 1;
        memmove(entries, entries + taken + 1, table->list.nmsrs * sizeof *entries);
    }
}

void msr_prepare_boot(int vcpu) {
    union msr_table table = {.space = {0}};
    add(&table, MSR_MISC_ENABLE, FAST_STRINGS);
    add(&table, MSR_MTRR_DEFAULT_TYPE, MTRR_ON_WRITE_BACK);
    set_all(vcpu, &table);
}

/* Keeps the registers that this CPU has. */
static void get_all(int vcpu, union msr_table *table) {
    for (size_t range = 0; range < ARRAY_SIZE(saved_ranges); range++) {
        for (uint32_t i = 0; i < saved_ranges[range].count; i++) {
            union msr_table one = {.space = {0}};
            add(&one, saved_ranges[range].first + i, 0);
            if (MUST_IOCTL(vcpu, KVM_GET_MSRS, &one) == 1)
                add(table, one.list.entries[0].index, one.list.entries[0].data);
        }
    }
}

/* KVM lets a VMM set registers that no guest can. */
static bool are_all_saved(const union msr_table *table) {
    uint32_t known = 0;
    for (uint32_t i = 0; i < table->list.nmsrs; i++)
        for (size_t range = 0; range < ARRAY_SIZE(saved_ranges); range++)
            known += table->list.entries[i].index - saved_ranges[range].first <
                     saved_ranges[range].count;
    return known == table->list.nmsrs;
}

void msr_state(int vcpu, struct state *state) {
    union msr_table table = {.space = {0}};
    if (!state->loading)
        get_all(vcpu, &table);
    STATE_FIELD(state, table);
    if (!state->loading ||
        !state_require(state, table.list.nmsrs < MSRS_MAX && are_all_saved(&table)))
        return;

    /* A saved deadline can be zero with its interrupt undelivered, and the timer would then never
     * fire again. One in the past fires at once, and the guest sets the next itself. */
    add(&table, MSR_TSC_DEADLINE, 1);
    set_all(vcpu, &table);
}
