#include "lib/cpu_features.h"

#include <cpuid.h>
#include <stdio.h>
#include <string.h>

#define V2 FEATURES_V2
#define V3 FEATURES_V3
#define V4 FEATURES_V4
#define HOST FEATURES_HOST
#define RESTORED FEATURES_RESTORED
#define HINT FEATURES_HOST, true

const char *const cpu_template_names[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", "host", NULL};

const struct feature_place feature_places[FEATURE_WORD_COUNT] = {
    [BASIC_ECX] = {1, 0, CPUID_ECX},
    [BASIC_EDX] = {1, 0, CPUID_EDX},
    [STRUCTURED_EBX] = {7, 0, CPUID_EBX},
    [STRUCTURED_ECX] = {7, 0, CPUID_ECX},
    [STRUCTURED_EDX] = {7, 0, CPUID_EDX},
    [STRUCTURED_1_EAX] = {7, 1, CPUID_EAX},
    [STRUCTURED_1_EDX] = {7, 1, CPUID_EDX},
    [XSAVE_COMPONENTS] = {0xd, 0, CPUID_EAX},
    [XSAVE_INSTRUCTIONS] = {0xd, 1, CPUID_EAX},
    [EXTENDED_ECX] = {0x80000001, 0, CPUID_ECX},
    [EXTENDED_EDX] = {0x80000001, 0, CPUID_EDX},
    [EXTENDED_8_EBX] = {0x80000008, 0, CPUID_EBX},
};

/* A template has its level of the psABI, and what every server of that level has besides: from
 * Westmere, Haswell and Skylake, and from Zen, Zen and Zen 4.
 *
 * Left out are nesting, performance counters, AMX, shadow stacks and five-level paging, whose state
 * is not saved; WAITPKG, with which a guest holds its core asleep; TSX and MPX, which updates and
 * newer models take away; CLWB, which some lack, and which serves only persistent memory; and the
 * controls of speculation, which updates change, and which our kernel does not use. */
// clang-format off
static const struct feature {
    const char *name;
    enum feature_set first_in;
    bool is_hint; /* a guest gets it wherever it is offered, and can do without it */
} known[FEATURE_WORD_COUNT][32] = {
    [BASIC_ECX] = {
        [0] = {"pni", V2}, [1] = {"pclmulqdq", V2}, [9] = {"ssse3", V2}, [12] = {"fma", V3},
        [13] = {"cx16", V2}, [17] = {"pcid", HOST}, [19] = {"sse4_1", V2}, [20] = {"sse4_2", V2},
        [22] = {"movbe", V3}, [23] = {"popcnt", V2}, [25] = {"aes", V2}, [26] = {"xsave", V3},
        [28] = {"avx", V3}, [29] = {"f16c", V3}, [30] = {"rdrand", V3},
    },
    [BASIC_EDX] = {
        [0] = {"fpu", V2}, [2] = {"de", V2}, [3] = {"pse", V2}, [4] = {"tsc", V2},
        [5] = {"msr", V2}, [6] = {"pae", V2}, [7] = {"mce", V2}, [8] = {"cx8", V2},
        [9] = {"apic", V2}, [11] = {"sep", V2}, [12] = {"mtrr", V2}, [13] = {"pge", V2},
        [14] = {"mca", V2}, [15] = {"cmov", V2}, [16] = {"pat", V2}, [17] = {"pse36", V2},
        [19] = {"clflush", V2}, [23] = {"mmx", V2}, [24] = {"fxsr", V2}, [25] = {"sse", V2},
        [26] = {"sse2", V2}, [27] = {"ss", HINT},
    },
    [STRUCTURED_EBX] = {
        [0] = {"fsgsbase", V3}, [1] = {"tsc_adjust", HINT}, [3] = {"bmi1", V3}, [5] = {"avx2", V3},
        [7] = {"smep", V3}, [8] = {"bmi2", V3}, [9] = {"erms", HINT}, [10] = {"invpcid", HOST},
        [11] = {"rtm", RESTORED}, [14] = {"mpx", RESTORED}, [16] = {"avx512f", V4},
        [17] = {"avx512dq", V4}, [18] = {"rdseed", HOST}, [19] = {"adx", V4}, [20] = {"smap", V4},
        [21] = {"avx512ifma", HOST}, [23] = {"clflushopt", V4}, [24] = {"clwb", RESTORED},
        [28] = {"avx512cd", V4}, [29] = {"sha_ni", HOST}, [30] = {"avx512bw", V4},
        [31] = {"avx512vl", V4},
    },
    [STRUCTURED_ECX] = {
        [1] = {"avx512vbmi", HOST}, [2] = {"umip", HOST}, [3] = {"pku", HOST},
        [5] = {"waitpkg", RESTORED}, [6] = {"avx512_vbmi2", HOST}, [8] = {"gfni", HOST},
        [9] = {"vaes", HOST}, [10] = {"vpclmulqdq", HOST}, [11] = {"avx512_vnni", HOST},
        [12] = {"avx512_bitalg", HOST}, [14] = {"avx512_vpopcntdq", HOST}, [22] = {"rdpid", HOST},
        [27] = {"movdiri", HOST}, [28] = {"movdir64b", HOST},
    },
    [STRUCTURED_EDX] = {
        [4] = {"fsrm", HINT}, [8] = {"avx512_vp2intersect", HOST}, [14] = {"serialize", HOST},
        [23] = {"avx512_fp16", HOST},
    },
    [STRUCTURED_1_EAX] = {
        [0] = {"sha512", HOST}, [1] = {"sm3", HOST}, [2] = {"sm4", HOST}, [4] = {"avx_vnni", HOST},
        [5] = {"avx512_bf16", HOST}, [7] = {"cmpccxadd", HOST}, [10] = {"fzrm", HINT},
        [11] = {"fsrs", HINT}, [12] = {"fsrc", HINT}, [23] = {"avx_ifma", HOST},
    },
    [STRUCTURED_1_EDX] = {
        [4] = {"avx_vnni_int8", HOST}, [5] = {"avx_ne_convert", HOST},
        [10] = {"avx_vnni_int16", HOST},
    },
    [XSAVE_COMPONENTS] = {
        [0] = {"x87_state", V3}, [1] = {"sse_state", V3}, [2] = {"avx_state", V3},
        [3] = {"mpx_state", RESTORED}, [4] = {"mpx_control_state", RESTORED},
        [5] = {"opmask_state", V4}, [6] = {"zmm_high_state", V4}, [7] = {"zmm16_state", V4},
        [9] = {"pkru_state", HOST},
    },
    [XSAVE_INSTRUCTIONS] = {
        [0] = {"xsaveopt", V3}, [1] = {"xsavec", V4}, [2] = {"xgetbv1", V4},
        [3] = {"xsaves", HOST},
    },
    [EXTENDED_ECX] = {
        [0] = {"lahf_lm", V2}, [4] = {"cr8_legacy", HOST}, [5] = {"abm", V3},
        [6] = {"sse4a", HOST}, [7] = {"misalignsse", HOST}, [8] = {"3dnowprefetch", V4},
    },
    [EXTENDED_EDX] = {
        [11] = {"syscall", V2}, [20] = {"nx", V2}, [22] = {"mmxext", HOST}, [26] = {"pdpe1gb", V3},
        [27] = {"rdtscp", V2}, [29] = {"lm", V2},
    },
    [EXTENDED_8_EBX] = {
        [2] = {"xsaveerptr", HOST},
    },
};
// clang-format on

enum feature_set cpu_template_named(const char *name) {
    enum feature_set set = FEATURES_V2;
    while (set < FEATURES_HOST && strcmp(name, cpu_template_names[set]) != 0)
        set += 1;
    return set;
}

static uint32_t bits_of(enum feature_word word, enum feature_set set, bool are_hints) {
    uint32_t bits = 0;
    for (unsigned bit = 0; bit < ARRAY_SIZE(known[word]); bit++) {
        const struct feature *feature = &known[word][bit];
        if (feature->name && feature->first_in <= set && feature->is_hint == are_hints)
            bits |= 1u << bit;
    }
    return bits;
}

struct cpu_features features_for_boot(enum feature_set set, const struct cpu_features *offered) {
    struct cpu_features chosen;
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++)
        chosen.words[word] =
            (bits_of(word, set, false) & (set < HOST ? ~0u : offered->words[word])) |
            (bits_of(word, HOST, true) & offered->words[word]);
    return chosen;
}

struct cpu_features features_for_restore(const struct cpu_features *saved,
                                         const struct cpu_features *offered) {
    struct cpu_features kept = *saved;
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++)
        kept.words[word] &=
            bits_of(word, RESTORED, false) | (bits_of(word, HOST, true) & offered->words[word]);
    return kept;
}

void features_for_each(const struct cpu_features *wanted,
                       void (*visit)(const char *name, void *userdata), void *userdata) {
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++)
        for (uint32_t bits = wanted->words[word] & bits_of(word, RESTORED, false); bits;
             bits &= bits - 1)
            visit(known[word][__builtin_ctz(bits)].name, userdata);
}

static void add_name(const char *name, void *userdata) {
    static const char more[] = " and more";
    struct feature_names *names = userdata;
    size_t size = strlen(names->text), room = sizeof names->text - size;
    if (strstr(names->text, more))
        return;
    if (strlen(", ") + strlen(name) + sizeof more > room)
        snprintf(names->text + size, room, "%s", more);
    else
        snprintf(names->text + size, room, "%s%s", size ? ", " : "", name);
}

struct feature_names features_missing(const struct cpu_features *wanted,
                                      const struct cpu_features *offered) {
    struct cpu_features missing = *wanted;
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++)
        missing.words[word] &= ~offered->words[word];
    struct feature_names names = {""};
    features_for_each(&missing, add_name, &names);
    return names;
}

struct cpu_features features_of_this_cpu(void) {
    struct cpu_features own;
    for (enum feature_word word = 0; word < FEATURE_WORD_COUNT; word++) {
        const struct feature_place *place = &feature_places[word];
        unsigned values[CPUID_REGISTER_COUNT] = {0};
        __get_cpuid_count(place->leaf, place->subleaf, &values[CPUID_EAX], &values[CPUID_EBX],
                          &values[CPUID_ECX], &values[CPUID_EDX]);
        own.words[word] = values[place->in];
    }
    return own;
}
