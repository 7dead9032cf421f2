/* Direct boot of an uncompressed kernel, by Linux's 64-bit boot protocol
 * (Documentation/arch/x86/boot.rst). */
#include <asm/bootparam.h>
#include <asm/e820.h>
#include <asm/processor-flags.h>
#include <elf.h>
#include <errno.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "jailed/common/report.h"
#include "jailed/vmm/arch.h"
#include "jailed/vmm/x86/cpuid.h"
#include "jailed/vmm/x86/mp_table.h"
#include "jailed/vmm/x86/msr.h"
#include "lib/io.h"

/* A panic resets the machine at once, which ends the VMM. Each character on the console costs two
 * exits, so it shows warnings and worse. Free memory is reported in pieces of 2 MiB. */
#define KERNEL_ARGUMENTS                                          \
    "console=ttyS0 loglevel=5 reboot=k panic=-1 swiotlb=noforce " \
    "page_reporting.page_reporting_order=9"
#define COMMAND_LINE_MAX 2048
#define INITRAMFS_MAX (32 * MIB)

/* Linux and the agent lie at 16 MiB, and their first allocations below that. At the top it keeps
 * its tables, and a description of each page. */
#define BOTTOM_BYTES (32 * MIB)
#define TABLE_BYTES (4 * MIB)
#define PAGE_DESCRIPTION_BYTES 64

#define LARGE_PAGE (2 * MIB)
#define PAGE_PRESENT_WRITABLE 0x3
#define PAGE_IS_LARGE 0x80
#define EFER_LONG_MODE 0x500
#define CODE_SELECTOR 0x10
#define DATA_SELECTOR 0x18

static void *place(struct vm *vm, uint64_t address, uint64_t size) {
    void *target = guest_memory_at(&vm->memory, address, size, MEMORY_WRITE);
    if (!target)
        stop("the kernel does not fit in the guest's memory");
    return target;
}

/* Returns the entry point, and where the kernel ends. */
static uint64_t load_kernel(struct vm *vm, int kernel, uint64_t *ret_end) {
    Elf64_Ehdr header;
    must(read_all_at(kernel, &header, sizeof header, 0), "reading the kernel");
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_X86_64 ||
        header.e_phentsize != sizeof(Elf64_Phdr))
        stop("the kernel is not an uncompressed x86-64 vmlinux");

    uint64_t end = HIGH_MEMORY;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        must(read_all_at(kernel, &segment, sizeof segment, header.e_phoff + i * sizeof segment),
             "reading the kernel");
        if (segment.p_type != PT_LOAD)
            continue;
        void *target = place(vm, segment.p_paddr, MAX(segment.p_memsz, segment.p_filesz));
        must(read_all_at(kernel, target, segment.p_filesz, segment.p_offset), "reading the kernel");
        end = MAX(end, segment.p_paddr + segment.p_memsz);
    }
    *ret_end = end;
    return header.e_entry;
}

static uint32_t load_initramfs(struct vm *vm, int initramfs, uint64_t address) {
    ssize_t size = pread(initramfs, place(vm, address, INITRAMFS_MAX), INITRAMFS_MAX, 0);
    must(size == INITRAMFS_MAX ? -EFBIG : size < 0 ? -errno : 0, "reading the initramfs");
    return size;
}

static void add_ram(struct boot_params *parameters, uint64_t start, uint64_t end) {
    parameters->e820_table[parameters->e820_entries++] =
        (struct boot_e820_entry){.addr = start, .size = end - start, .type = E820_RAM};
}

static void write_parameters(struct vm *vm, uint64_t initramfs, uint32_t initramfs_size) {
    struct boot_params *parameters = place(vm, BOOT_PARAMETERS, sizeof *parameters);
    parameters->hdr = (struct setup_header){
        .boot_flag = 0xaa55,
        .header = 0x53726448, /* "HdrS" */
        .type_of_loader = 0xff,
        .cmd_line_ptr = BOOT_COMMAND_LINE,
        .ramdisk_image = initramfs,
        .ramdisk_size = initramfs_size,
    };
    add_ram(parameters, 0, MP_TABLE);
    for (unsigned i = 0; i < vm->memory.region_count; i++) {
        const struct memory_region *region = &vm->memory.regions[i];
        add_ram(parameters, MAX(region->address, HIGH_MEMORY), region->address + region->size);
    }
}

/* Maps the first GiB to itself. */
static void write_page_tables(struct vm *vm) {
    uint64_t(*levels)[512] = place(vm, BOOT_PAGE_TABLES, 3 * GUEST_PAGE);
    levels[0][0] = (BOOT_PAGE_TABLES + GUEST_PAGE) | PAGE_PRESENT_WRITABLE;
    levels[1][0] = (BOOT_PAGE_TABLES + 2 * GUEST_PAGE) | PAGE_PRESENT_WRITABLE;
    for (unsigned i = 0; i < ARRAY_SIZE(levels[2]); i++)
        levels[2][i] = i * LARGE_PAGE | PAGE_PRESENT_WRITABLE | PAGE_IS_LARGE;
}

static void enter_long_mode(struct vm *vm, uint64_t entry) {
    static const uint64_t descriptors[] = {
        [CODE_SELECTOR / 8] = 0x00af9b000000ffff,
        [DATA_SELECTOR / 8] = 0x00cf93000000ffff,
    };
    memcpy(place(vm, BOOT_GDT, sizeof descriptors), descriptors, sizeof descriptors);

    const struct kvm_segment code = {
        .selector = CODE_SELECTOR, .limit = ~0u, .type = 11, .present = 1, .s = 1, .g = 1, .l = 1};
    const struct kvm_segment data = {
        .selector = DATA_SELECTOR, .limit = ~0u, .type = 3, .present = 1, .s = 1, .g = 1, .db = 1};
    struct kvm_sregs special;
    MUST_IOCTL(vm->vcpu_fds[0], KVM_GET_SREGS, &special);
    special.gdt = (struct kvm_dtable){.base = BOOT_GDT, .limit = sizeof descriptors - 1};
    special.cs = code;
    special.ds = special.es = special.fs = special.gs = special.ss = data;
    special.cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_PG;
    special.cr3 = BOOT_PAGE_TABLES;
    special.cr4 = X86_CR4_PAE;
    special.efer = EFER_LONG_MODE;
    MUST_IOCTL(vm->vcpu_fds[0], KVM_SET_SREGS, &special);

    struct kvm_regs registers = {
        .rip = entry,
        .rsp = BOOT_STACK_TOP,
        .rsi = BOOT_PARAMETERS,
        .rflags = X86_EFLAGS_FIXED,
    };
    MUST_IOCTL(vm->vcpu_fds[0], KVM_SET_REGS, &registers);
}

void arch_boot_ranges(const struct vm *vm,
                      struct memory_range ret_ranges[static BOOT_RANGE_COUNT]) {
    const struct memory_region *top = &vm->memory.regions[vm->memory.region_count - 1];
    uint64_t top_start =
        vm->memory.size - vm->memory.size / GUEST_PAGE * PAGE_DESCRIPTION_BYTES - TABLE_BYTES;
    ret_ranges[0] = (struct memory_range){0, BOTTOM_BYTES};
    ret_ranges[1] = (struct memory_range){MAX(top_start / LARGE_PAGE * LARGE_PAGE, top->offset),
                                          vm->memory.size};
}

/* Hosts before Linux 6.11 refuse KVM_PRE_FAULT_MEMORY, and leave that part to the guest. */
static void pre_fault(struct vm *vm, const struct memory_region *region,
                      struct memory_range range) {
    uint64_t request[8] = {region->address + range.start - region->offset, range.end - range.start};
    guest_memory_populate(&vm->memory, range.start, range.end - range.start, MEMORY_WRITE);
    ioctl(vm->vcpu_fds[0], _IOWR(KVMIO, 0xd5, request), request);
}

void arch_prepare_boot(struct vm *vm) {
    struct memory_range ranges[BOOT_RANGE_COUNT];
    arch_boot_ranges(vm, ranges);
    cpuid_prepare_boot(vm);
    pre_fault(vm, &vm->memory.regions[0], ranges[0]);
    pre_fault(vm, &vm->memory.regions[vm->memory.region_count - 1], ranges[1]);
}

void arch_boot(struct vm *vm, int kernel, int initramfs, const char *device_arguments) {
    uint64_t kernel_end;
    uint64_t entry = load_kernel(vm, kernel, &kernel_end);
    uint64_t initramfs_address = ROUND_UP(kernel_end, LARGE_PAGE);
    write_parameters(vm, initramfs_address, load_initramfs(vm, initramfs, initramfs_address));
    snprintf(place(vm, BOOT_COMMAND_LINE, COMMAND_LINE_MAX), COMMAND_LINE_MAX, "%s%s",
             KERNEL_ARGUMENTS, device_arguments);
    if (!mp_table_write(&vm->memory, vm->vcpu_count))
        stop("the MP table does not fit in the guest's memory");
    write_page_tables(vm);

    for (unsigned i = 0; i < vm->vcpu_count; i++)
        msr_prepare_boot(vm->vcpu_fds[i]);
    enter_long_mode(vm, entry);
}
