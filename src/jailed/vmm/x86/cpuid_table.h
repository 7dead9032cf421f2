/* A CPUID table, and how a guest's is made from another. It knows nothing of KVM. */
#pragma once

#include "lib/cpu_features.h"

/* A host's has more, but not of the leaves that we read. */
#define CPUID_LEAVES_MAX 48

struct cpuid_leaf {
    uint32_t number, subleaf;
    uint32_t values[CPUID_REGISTER_COUNT];
};

struct cpuid_table {
    uint32_t count;
    struct cpuid_leaf leaves[CPUID_LEAVES_MAX];
};

bool cpuid_has_subleaves(uint32_t number);
/* Passes over a leaf from which no guest takes anything. */
void cpuid_add(struct cpuid_table *table, const struct cpuid_leaf *leaf);
/* Zeros for a leaf that is not there. */
const uint32_t *cpuid_values(const struct cpuid_table *table, uint32_t number, uint32_t subleaf);
struct cpu_features cpuid_features(const struct cpuid_table *table);

/* The CPU that `model` names and describes, with exactly these features, as one socket with that
 * many cores. `model` may be hostile. */
void cpuid_build(const struct cpuid_table *model, const struct cpu_features *features,
                 unsigned cores, struct cpuid_table *ret_table);
/* The leaf as that core sees it. */
struct cpuid_leaf cpuid_for_core(const struct cpuid_leaf *leaf, unsigned core);

struct cpuid_refusal {
    char text[224];
};

/* Why a host that offers `host` cannot run `guest`; or an empty text. */
struct cpuid_refusal cpuid_compare(const struct cpuid_table *guest, const struct cpuid_table *host);
