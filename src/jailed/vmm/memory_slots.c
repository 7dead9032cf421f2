#include "jailed/vmm/memory_slots.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "jailed/common/report.h"
#include "lib/bitmap.h"

static struct kvm_userspace_memory_region slots[2 + 2 * BOOT_RANGE_COUNT];
static unsigned slot_count;
static bool is_cleared_apart;

static void add_slot(const struct vm *vm, const struct memory_region *region,
                     struct memory_range range, uint32_t flags) {
    if (range.start == range.end)
        return;
    slots[slot_count] = (struct kvm_userspace_memory_region){
        .slot = slot_count,
        .flags = flags,
        .guest_phys_addr = region->address + range.start - region->offset,
        .memory_size = range.end - range.start,
        .userspace_addr = (uintptr_t)(vm->memory.mapping + range.start),
    };
    MUST_IOCTL(vm->fd, KVM_SET_USER_MEMORY_REGION, &slots[slot_count++]);
}

void memory_slots_create(const struct vm *vm, const struct memory_range *unlogged, unsigned count) {
    for (unsigned i = 0; i < vm->memory.region_count; i++) {
        const struct memory_region *region = &vm->memory.regions[i];
        struct memory_range rest = {region->offset, region->offset + region->size};
        for (; count > 0 && unlogged->start < rest.end; count--, unlogged++) {
            add_slot(vm, region, (struct memory_range){rest.start, unlogged->start},
                     KVM_MEM_LOG_DIRTY_PAGES);
            add_slot(vm, region, *unlogged, 0);
            rest.start = unlogged->end;
        }
        add_slot(vm, region, rest, KVM_MEM_LOG_DIRTY_PAGES);
    }
}

void memory_slots_log_all(const struct vm *vm) {
    struct kvm_enable_cap initially_set = {
        KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2,
        .args = {KVM_DIRTY_LOG_MANUAL_PROTECT_ENABLE | KVM_DIRTY_LOG_INITIALLY_SET}};
    MUST_IOCTL(vm->fd, KVM_ENABLE_CAP, &initially_set);
    is_cleared_apart = true;
    for (unsigned i = 0; i < slot_count; i++) {
        if (slots[i].flags == 0) {
            slots[i].flags = KVM_MEM_LOG_DIRTY_PAGES;
            MUST_IOCTL(vm->fd, KVM_SET_USER_MEMORY_REGION, &slots[i]);
        }
    }
}

void memory_slots_collect_dirty(struct vm *vm) {
    static uint64_t log[BITMAP_WORDS(VMM_MEMORY_MIB_MAX * MIB / GUEST_PAGE)];
    for (unsigned i = 0; i < slot_count; i++) {
        const uint64_t first =
                           (slots[i].userspace_addr - (uintptr_t)vm->memory.mapping) / GUEST_PAGE,
                       count = slots[i].memory_size / GUEST_PAGE;
        if (slots[i].flags == 0)
            continue;
        MUST_IOCTL(vm->fd, KVM_GET_DIRTY_LOG, (&(struct kvm_dirty_log){i, .dirty_bitmap = log}));
        if (is_cleared_apart)
            MUST_IOCTL(vm->fd, KVM_CLEAR_DIRTY_LOG,
                       (&(struct kvm_clear_dirty_log){i, count, .dirty_bitmap = log}));
        uint64_t *written = vm->memory.dirty.recent.written + BITMAP_WORDS(first);
        for (uint64_t word = 0; word < BITMAP_WORDS(count); word++)
            if (log[word])
                written[word] |= log[word];
    }
}
