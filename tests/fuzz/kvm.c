#include "kvm.h"

#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "jailed/vmm/x86/layout.h"
#include "lib/cpu_features.h"

#define RUN_BYTES 8192

int (*kvm_run_vcpu)(int fd);

static struct kvm_userspace_memory_region regions[6];
static int doorbells[DEVICE_COUNT];

static char *start_of(const struct kvm_userspace_memory_region *region) {
    return (char *)region->userspace_addr; // NOLINT(performance-no-int-to-ptr)
}

void *kvm_ram(uint64_t address, uint64_t size) {
    for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
        uint64_t offset = address - regions[i].guest_phys_addr;
        if (offset < regions[i].memory_size && size <= regions[i].memory_size - offset)
            return start_of(&regions[i]) + offset;
    }
    return NULL;
}

void kvm_clear_ram(void) {
    size_t size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
        size += regions[i].memory_size;
    CHECK(mmap(start_of(regions), size, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED);
}

void kvm_ring_doorbell(enum device device) {
    eventfd_write(doorbells[device], 1);
}

static int make_object(void) {
    int fd = memfd_create("kvm", MFD_CLOEXEC);
    return ftruncate(fd, RUN_BYTES) < 0 ? -1 : fd;
}

/* As KVM does, it stops at the first that it dislikes. */
static int set_msrs(const struct kvm_msrs *table) {
    uint32_t taken = 0;
    while (taken < table->nmsrs && table->entries[taken].index != 0xda0)
        taken++;
    return (int)taken;
}

/* It has every feature, with a place of its own for each part of the XSAVE area. */
static int list_cpuid(struct kvm_cpuid2 *list) {
    list->nent = 0;
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++)
        list->entries[list->nent++] = (struct kvm_cpuid_entry2){
            feature_places[word].leaf, feature_places[word].subleaf, 0, ~0u, ~0u, ~0u, ~0u};
    for (uint32_t part = 2; part < 10; part++)
        list->entries[list->nent++] = (struct kvm_cpuid_entry2){0xd, part, 0, 64, 512 + 64 * part};
    return 0;
}

WRAP(ioctl);
int __wrap_ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    const struct kvm_userspace_memory_region *region = argument;
    const struct kvm_ioeventfd *doorbell = argument;
    switch (request) {
    case KVM_GET_API_VERSION:
        return KVM_API_VERSION;
    case KVM_CREATE_VM:
    case KVM_CREATE_VCPU:
        return make_object();
    case KVM_GET_VCPU_MMAP_SIZE:
        return RUN_BYTES;
    case KVM_SET_USER_MEMORY_REGION:
        regions[region->slot] = *region;
        return 0;
    case KVM_IOEVENTFD:
        doorbells[(doorbell->addr - VIRTIO_BASE) / VIRTIO_WINDOW] = doorbell->fd;
        return 0;
    case KVM_IRQ_LINE:
        CHECK(((const struct kvm_irq_level *)argument)->irq < INTERRUPT_COUNT);
        return 0;
    case KVM_GET_SUPPORTED_CPUID:
        return list_cpuid(argument);
    case KVM_GET_TSC_KHZ:
        return 2000000;
    case KVM_GET_MSRS:
        return 1;
    case KVM_SET_MSRS:
        return set_msrs(argument);
    case KVM_RUN:
        return kvm_run_vcpu(fd);
    default:
        return _IOC_TYPE(request) == KVMIO ? 0 : __real_ioctl(fd, request, argument);
    }
}
