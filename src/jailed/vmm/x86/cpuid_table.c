/* The leaves follow Intel's SDM, volume 2A, under CPUID, and AMD's APM, volume 3, appendix E. */
#include "jailed/vmm/x86/cpuid_table.h"

#include <asm/kvm_para.h>
#include <stdio.h>
#include <string.h>

#define BIT(number) (1u << (number))

#define VENDOR 0
#define MODEL 1
#define CACHE_DESCRIPTORS 2
#define CACHES 4
#define POWER 6
#define STRUCTURED 7
#define TOPOLOGY 0xb
#define XSAVE 0xd
#define EXTENDED 0x80000000
#define EXTENDED_MODEL 0x80000001
#define BRAND 0x80000002
#define LARGE_CACHES 0x80000006
#define ADDRESSES 0x80000008

#define CACHES_MAX 8
#define CACHE_DESCRIPTION 0x3fff
#define FLUSH_LINE_SIZE 0xff00
#define MANY_THREADS BIT(28)
#define MANY_CORES BIT(1)
#define TIMER_ALWAYS_RUNS BIT(2)
/* KVM emulates these on any host: x2APIC, the TSC's deadline timer, and the hypervisor's mark. */
#define EMULATED (BIT(21) | BIT(24) | BIT(31))
#define XSAVE_FIRST_EXTENDED 2
#define XSAVE_LAST 9
#define XSAVE_LEGACY_BYTES 576
/* Enough for the largest guest. Any host that could hold it has more. */
#define ADDRESS_WIDTHS (48 << 8 | 38)

/* Those whose state msr.c saves. Asynchronous page faults would not survive a restore. */
#define PARAVIRTUAL_FEATURES                                                   \
    (BIT(KVM_FEATURE_CLOCKSOURCE2) | BIT(KVM_FEATURE_CLOCKSOURCE_STABLE_BIT) | \
     BIT(KVM_FEATURE_NOP_IO_DELAY) | BIT(KVM_FEATURE_PV_EOI) | BIT(KVM_FEATURE_PV_UNHALT))

bool cpuid_has_subleaves(uint32_t number) {
    return number == CACHES || number == STRUCTURED || number == TOPOLOGY || number == XSAVE;
}

void cpuid_add(struct cpuid_table *table, const struct cpuid_leaf *leaf) {
    bool is_read = leaf->number <= XSAVE || leaf->number - KVM_CPUID_SIGNATURE <= 1 ||
                   (leaf->number >= EXTENDED && leaf->number <= ADDRESSES);
    if (is_read && leaf->subleaf <= XSAVE_LAST && table->count < CPUID_LEAVES_MAX)
        table->leaves[table->count++] = *leaf;
}

static unsigned index_of(const struct cpuid_table *table, uint32_t number, uint32_t subleaf) {
    unsigned i = 0;
    while (i < table->count &&
           (table->leaves[i].number != number || table->leaves[i].subleaf != subleaf))
        i++;
    return i;
}

const uint32_t *cpuid_values(const struct cpuid_table *table, uint32_t number, uint32_t subleaf) {
    static const uint32_t zeros[CPUID_REGISTER_COUNT];
    unsigned i = index_of(table, number, subleaf);
    return i < table->count ? table->leaves[i].values : zeros;
}

struct cpu_features cpuid_features(const struct cpuid_table *table) {
    struct cpu_features features;
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++) {
        const struct feature_place *place = &feature_places[word];
        features.words[word] = cpuid_values(table, place->leaf, place->subleaf)[place->in];
    }
    return features;
}

/* Adds the leaf if it is new. What is built here always fits. */
static uint32_t *leaf_in(struct cpuid_table *table, uint32_t number, uint32_t subleaf) {
    unsigned i = index_of(table, number, subleaf);
    if (i == table->count)
        table->leaves[table->count++] = (struct cpuid_leaf){number, subleaf};
    return table->leaves[i].values;
}

static uint32_t *copy_leaf(struct cpuid_table *table, const struct cpuid_table *model,
                           uint32_t number, uint32_t subleaf) {
    return memcpy(leaf_in(table, number, subleaf), cpuid_values(model, number, subleaf),
                  sizeof table->leaves->values);
}

/* Programs tune themselves by the model and its caches. */
static void describe_model(struct cpuid_table *table, const struct cpuid_table *model) {
    copy_leaf(table, model, VENDOR, 0)[CPUID_EAX] = XSAVE;
    copy_leaf(table, model, EXTENDED, 0)[CPUID_EAX] = ADDRESSES;
    leaf_in(table, MODEL, 0)[CPUID_EAX] = cpuid_values(model, MODEL, 0)[CPUID_EAX];
    leaf_in(table, MODEL, 0)[CPUID_EBX] =
        cpuid_values(model, MODEL, 0)[CPUID_EBX] & FLUSH_LINE_SIZE;
    leaf_in(table, EXTENDED_MODEL, 0)[CPUID_EAX] =
        cpuid_values(model, EXTENDED_MODEL, 0)[CPUID_EAX];
    copy_leaf(table, model, CACHE_DESCRIPTORS, 0);
    for (uint32_t number = BRAND; number <= LARGE_CACHES; number++)
        copy_leaf(table, model, number, 0);
    leaf_in(table, ADDRESSES, 0)[CPUID_EAX] = ADDRESS_WIDTHS;
}

/* With no invariant TSC, the guest keeps time by kvmclock, which a restore sets. */
static void describe_hypervisor(struct cpuid_table *table, const struct cpuid_table *model) {
    leaf_in(table, MODEL, 0)[CPUID_ECX] |= EMULATED;
    leaf_in(table, POWER, 0)[CPUID_EAX] = TIMER_ALWAYS_RUNS;
    copy_leaf(table, model, KVM_CPUID_SIGNATURE, 0)[CPUID_EAX] = KVM_CPUID_FEATURES;
    leaf_in(table, KVM_CPUID_FEATURES, 0)[CPUID_EAX] =
        cpuid_values(model, KVM_CPUID_FEATURES, 0)[CPUID_EAX] & PARAVIRTUAL_FEATURES;
}

/* KVM fills in the sizes that depend on what the guest has turned on. */
static void describe_xsave_area(struct cpuid_table *table, const struct cpuid_table *model) {
    uint32_t *whole = leaf_in(table, XSAVE, 0);
    whole[CPUID_ECX] = XSAVE_LEGACY_BYTES;
    for (uint32_t component = XSAVE_FIRST_EXTENDED; component <= XSAVE_LAST; component++) {
        if (!(whole[CPUID_EAX] & BIT(component)))
            continue;
        const uint32_t *place = copy_leaf(table, model, XSAVE, component);
        whole[CPUID_ECX] = MAX(whole[CPUID_ECX], place[CPUID_EBX] + place[CPUID_EAX]);
    }
}

/* One socket, whose cores have one thread each and share the third cache. */
static void describe_cores(struct cpuid_table *table, const struct cpuid_table *model,
                           unsigned cores) {
    unsigned id_bits = cores > 1 ? 32 - __builtin_clz(cores - 1) : 0, last_id = BIT(id_bits) - 1;
    leaf_in(table, MODEL, 0)[CPUID_EBX] |= (last_id + 1) << 16;
    leaf_in(table, MODEL, 0)[CPUID_EDX] |= cores > 1 ? MANY_THREADS : 0;
    for (uint32_t i = 0; i < CACHES_MAX && cpuid_values(model, CACHES, i)[CPUID_EAX]; i++) {
        uint32_t *cache = copy_leaf(table, model, CACHES, i), level = cache[CPUID_EAX] >> 5 & 7;
        cache[CPUID_EAX] &= CACHE_DESCRIPTION;
        cache[CPUID_EAX] |= last_id << 26 | (level >= 3 ? last_id << 14 : 0);
    }
    const struct cpuid_leaf levels[] = {{TOPOLOGY, 0, {0, 1, 1 << 8}},
                                        {TOPOLOGY, 1, {id_bits, cores, 2 << 8 | 1}}};
    for (size_t i = 0; i < ARRAY_SIZE(levels); i++)
        cpuid_add(table, &levels[i]);

    /* Only AMD and its licensees repeat the model in the extended leaf, and count cores there. */
    if (cpuid_values(model, EXTENDED_MODEL, 0)[CPUID_EAX] && cores > 1) {
        leaf_in(table, EXTENDED_MODEL, 0)[CPUID_ECX] |= MANY_CORES;
        leaf_in(table, ADDRESSES, 0)[CPUID_ECX] = id_bits << 12 | (cores - 1);
    }
}

void cpuid_build(const struct cpuid_table *model, const struct cpu_features *features,
                 unsigned cores, struct cpuid_table *ret_table) {
    *ret_table = (struct cpuid_table){0};
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++) {
        const struct feature_place *place = &feature_places[word];
        leaf_in(ret_table, place->leaf, place->subleaf)[place->in] = features->words[word];
    }
    leaf_in(ret_table, STRUCTURED, 0)[CPUID_EAX] = 1; /* its last subleaf */
    describe_model(ret_table, model);
    describe_hypervisor(ret_table, model);
    describe_xsave_area(ret_table, model);
    describe_cores(ret_table, model, cores);
}

struct cpuid_leaf cpuid_for_core(const struct cpuid_leaf *leaf, unsigned core) {
    struct cpuid_leaf own = *leaf;
    if (leaf->number == MODEL)
        own.values[CPUID_EBX] |= core << 24;
    if (leaf->number == TOPOLOGY)
        own.values[CPUID_EDX] = core;
    return own;
}

struct cpuid_refusal cpuid_compare(const struct cpuid_table *guest,
                                   const struct cpuid_table *host) {
    const struct cpu_features wanted = cpuid_features(guest), offered = cpuid_features(host);
    const struct feature_names missing = features_missing(&wanted, &offered);
    struct cpuid_refusal refusal = {""};
    /* Its kernel has chosen that vendor's instructions and registers. */
    if (cpuid_values(guest, VENDOR, 0)[CPUID_EBX] != cpuid_values(host, VENDOR, 0)[CPUID_EBX])
        return (struct cpuid_refusal){"it was made on a CPU of another vendor"};
    if (*missing.text)
        snprintf(refusal.text, sizeof refusal.text, "this host's CPU lacks %s", missing.text);
    for (uint32_t i = XSAVE_FIRST_EXTENDED; i <= XSAVE_LAST && !*refusal.text; i++)
        if ((wanted.words[XSAVE_COMPONENTS] & BIT(i)) &&
            memcmp(cpuid_values(guest, XSAVE, i), cpuid_values(host, XSAVE, i),
                   2 * sizeof(uint32_t)) != 0)
            snprintf(refusal.text, sizeof refusal.text,
                     "this host's CPU keeps XSAVE's component %u in another place", i);
    return refusal;
}
