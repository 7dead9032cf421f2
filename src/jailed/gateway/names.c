#include "jailed/gateway/names.h"

#include <stdlib.h>

#include "jailed/gateway/core.h"
#include "lib/allocate.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "mayfly/guest_link.h"

/* The oldest makes way for a new one. */
static struct entry {
    char *name;
    uint32_t address;
} entries[MADE_UP_NAMES_MAX];
static size_t added;

#define FOR_EACH_ENTRY(entry)                                                                 \
    for (struct entry * (entry) = entries; (entry) < entries + MIN(added, MADE_UP_NAMES_MAX); \
         (entry)++)

const char *names_find(uint32_t address) {
    FOR_EACH_ENTRY(entry)
    if (entry->address == address)
        return entry->name;
    return NULL;
}

static struct entry *add(const char *name, uint32_t address) {
    struct entry *entry = &entries[added++ % MADE_UP_NAMES_MAX];
    free(entry->name);
    *entry = (struct entry){copy_string(name), address};
    return entry;
}

static void report(const struct entry *entry) {
    core_tell(json_pack("{s:s, s:s, s:I}", "op", "named", "host", entry->name, "address",
                        (json_int_t)entry->address));
}

uint32_t names_address_of(const char *name) {
    FOR_EACH_ENTRY(entry)
    if (equal(entry->name, name))
        return entry->address;
    const struct digest hash = digest_of_string(name);
    uint32_t number = hash.bytes[0] << 16 | hash.bytes[1] << 8 | hash.bytes[2];
    /* Some programs take one that ends in 0 or 255 for a network's own. */
    while ((uint8_t)(number + 1) < 2 || names_find(MADE_UP_NETWORK + number))
        number = (number + 1) % MADE_UP_ADDRESSES;
    report(add(name, MADE_UP_NETWORK + number));
    return MADE_UP_NETWORK + number;
}

void names_restore(const char *name, uint32_t address) {
    if (name && !names_find(address))
        add(name, address);
}

void names_report_all(void) {
    FOR_EACH_ENTRY(entry)
    report(entry);
}
