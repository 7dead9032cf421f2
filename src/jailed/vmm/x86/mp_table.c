#include "jailed/vmm/x86/mp_table.h"

#include <string.h>

#include "jailed/vmm/x86/layout.h"
#include "mayfly/vmm_protocol.h"

#define REVISION 4
#define APIC_VERSION 0x14
#define ENABLED 1
#define BOOTSTRAP 2
#define ALL_APICS 0xff

enum entry_type {
    PROCESSOR,
    BUS,
    IO_APIC,
    IO_INTERRUPT,
    LOCAL_INTERRUPT,
};

enum interrupt_type {
    VECTORED,
    NON_MASKABLE,
    EXTERNAL = 3,
};

struct floating_pointer {
    char signature[4];
    uint32_t table;
    uint8_t paragraphs, revision, checksum, features[5];
};

struct table_header {
    char signature[4];
    uint16_t length;
    uint8_t revision, checksum;
    char maker[8], product[12];
    uint32_t maker_table;
    uint16_t maker_table_size, entry_count;
    uint32_t local_apic;
    uint32_t extended;
};

struct processor_entry {
    uint8_t type, apic_id, apic_version, flags;
    uint32_t signature, features, reserved[2];
};

struct bus_entry {
    uint8_t type, id;
    char name[6];
};

struct io_apic_entry {
    uint8_t type, id, version, flags;
    uint32_t address;
};

struct interrupt_entry {
    uint8_t type, interrupt_type;
    uint16_t flags;
    uint8_t bus, line, apic_id, pin;
};

/* The entries after the processors, whose count varies. */
struct platform_entries {
    struct bus_entry bus;
    struct io_apic_entry io_apic;
    struct interrupt_entry lines[INTERRUPT_COUNT], local[2];
};

struct table {
    struct table_header header;
    uint8_t
        entries[VMM_VCPUS_MAX * sizeof(struct processor_entry) + sizeof(struct platform_entries)];
};

static uint8_t checksum_of(const void *data, size_t size) {
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += ((const uint8_t *)data)[i];
    return -sum;
}

bool mp_table_write(struct guest_memory *memory, unsigned vcpu_count) {
    struct table table = {0};
    uint8_t *end = table.entries;
    for (unsigned i = 0; i < vcpu_count; i++) {
        struct processor_entry processor = {
            .type = PROCESSOR,
            .apic_id = i,
            .apic_version = APIC_VERSION,
            .flags = i == 0 ? ENABLED | BOOTSTRAP : ENABLED,
        };
        end = mempcpy(end, &processor, sizeof processor);
    }

    const uint8_t io_apic_id = VMM_VCPUS_MAX;
    struct platform_entries platform = {
        .bus = {BUS, 0, "ISA   "},
        .io_apic = {IO_APIC, io_apic_id, APIC_VERSION, ENABLED, IO_APIC_BASE},
        .local = {{LOCAL_INTERRUPT, EXTERNAL, .apic_id = 0, .pin = 0},
                  {LOCAL_INTERRUPT, NON_MASKABLE, .apic_id = ALL_APICS, .pin = 1}},
    };
    for (unsigned line = 0; line < INTERRUPT_COUNT; line++)
        platform.lines[line] = (struct interrupt_entry){IO_INTERRUPT, VECTORED, .line = line,
                                                        .apic_id = io_apic_id, .pin = line};
    end = mempcpy(end, &platform, sizeof platform);

    table.header = (struct table_header){
        .signature = "PCMP",
        .length = end - (uint8_t *)&table,
        .revision = REVISION,
        .maker = "MAYFLY  ",
        .product = "MICROVM     ",
        .entry_count = vcpu_count + sizeof platform / sizeof(struct interrupt_entry),
        .local_apic = LOCAL_APIC_BASE,
    };
    table.header.checksum = checksum_of(&table, table.header.length);

    struct floating_pointer pointer = {
        .signature = "_MP_",
        .table = MP_TABLE + sizeof pointer,
        .paragraphs = 1,
        .revision = REVISION,
    };
    pointer.checksum = checksum_of(&pointer, sizeof pointer);
    return guest_memory_write(memory, MP_TABLE, &pointer, sizeof pointer) &&
           guest_memory_write(memory, pointer.table, &table, table.header.length);
}
