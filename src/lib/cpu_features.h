/* The x86 features that a guest may have, by the names that Linux gives them.
 *
 * A bit that is not listed never reaches a guest. A listed one has no state, or state that the VMM
 * saves. */
#pragma once

#include <stdbool.h>

#include "lib/macros.h"

enum cpuid_register {
    CPUID_EAX,
    CPUID_EBX,
    CPUID_ECX,
    CPUID_EDX,
    CPUID_REGISTER_COUNT
};

enum feature_word {
    BASIC_ECX,
    BASIC_EDX,
    STRUCTURED_EBX,
    STRUCTURED_ECX,
    STRUCTURED_EDX,
    STRUCTURED_1_EAX,
    STRUCTURED_1_EDX,
    XSAVE_COMPONENTS,
    XSAVE_INSTRUCTIONS,
    EXTENDED_ECX,
    EXTENDED_EDX,
    EXTENDED_8_EBX,
    FEATURE_WORD_COUNT,
};

extern const struct feature_place {
    uint32_t leaf, subleaf;
    enum cpuid_register in;
} feature_places[FEATURE_WORD_COUNT];

struct cpu_features {
    uint32_t words[FEATURE_WORD_COUNT];
};

/* Each set holds those before it. The first four are the templates. */
enum feature_set {
    FEATURES_V2,
    FEATURES_V3,
    FEATURES_V4,
    FEATURES_HOST,
    /* With what guests of state 5 were shown and may be using. A new guest gets none of that. */
    FEATURES_RESTORED,
};

/* Ends with NULL. */
extern const char *const cpu_template_names[];
/* The name is one of those. */
enum feature_set cpu_template_named(const char *name);

/* What a new guest gets. It includes all that the template names, offered or not. */
struct cpu_features features_for_boot(enum feature_set set, const struct cpu_features *offered);
/* What a saved guest keeps. */
struct cpu_features features_for_restore(const struct cpu_features *saved,
                                         const struct cpu_features *offered);

/* Visits each that `wanted` has, but for mere hints about speed. */
void features_for_each(const struct cpu_features *wanted,
                       void (*visit)(const char *name, void *userdata), void *userdata);

struct feature_names {
    char text[160];
};

/* The first few that are wanted and not offered; or an empty text. */
struct feature_names features_missing(const struct cpu_features *wanted,
                                      const struct cpu_features *offered);

/* What this CPU itself says. KVM offers much the same, and only a VMM can ask it. */
struct cpu_features features_of_this_cpu(void);
