#include "recorded_cpus.h"
#include "support.h"

#define BIT(number) (1u << (number))
#define VALUE(table, leaf, subleaf, in) cpuid_values(&(table), leaf, subleaf)[CPUID_##in]

static struct cpuid_table table_of(const struct cpuid_leaf *leaves) {
    struct cpuid_table table = {0};
    for (; leaves->number || leaves->values[0]; leaves++)
        cpuid_add(&table, leaves);
    return table;
}

static struct cpuid_table boot(const struct cpuid_table *host, enum feature_set template,
                               unsigned cores) {
    const struct cpu_features offered = cpuid_features(host),
                              chosen = features_for_boot(template, &offered);
    struct cpuid_table guest;
    cpuid_build(host, &chosen, cores, &guest);
    return guest;
}

static struct cpuid_table restore(const struct cpuid_table *saved, const struct cpuid_table *host,
                                  unsigned cores) {
    const struct cpu_features had = cpuid_features(saved), offered = cpuid_features(host),
                              kept = features_for_restore(&had, &offered);
    struct cpuid_table guest;
    cpuid_build(saved, &kept, cores, &guest);
    return guest;
}

static struct cpuid_refusal move(const struct cpuid_leaf *from, enum feature_set template,
                                 const struct cpuid_leaf *to) {
    const struct cpuid_table first = table_of(from), second = table_of(to),
                             saved = boot(&first, template, 2), guest = restore(&saved, &second, 2);
    return cpuid_compare(&guest, &second);
}

static void sapphire_rapids_gives_avx_512_and_no_trace_of_amx(void **unused) {
    const struct cpuid_table host = table_of(sapphire_rapids),
                             guest = boot(&host, FEATURES_HOST, 1);
    const uint32_t amx = BIT(22) | BIT(24) | BIT(25), avx512_fp16 = BIT(23), lazy_state = BIT(4);
    assert_int_equal(VALUE(host, 7, 0, EDX) & (amx | avx512_fp16), amx | avx512_fp16);
    assert_int_equal(VALUE(guest, 7, 0, EDX) & (amx | avx512_fp16), avx512_fp16);
    assert_int_equal(VALUE(guest, 0xd, 0, EAX), 0x2e7);
    assert_int_equal(VALUE(guest, 0xd, 0, ECX), 0xa88);
    assert_false(VALUE(guest, 0xd, 1, EAX) & lazy_state);
    assert_true(VALUE(guest, 0, 0, EAX) < 0x1d);
    for (unsigned i = 0; i < guest.count; i++)
        assert_true(guest.leaves[i].subleaf < 17);
}

static void a_host_that_offers_every_bit_gives_no_counter_and_no_waitpkg(void **unused) {
    struct cpuid_table host = table_of(genoa);
    cpuid_add(&host, &(struct cpuid_leaf){0xa});
    for (unsigned i = 0; i < host.count; i++)
        memset(host.leaves[i].values, 0xff, sizeof host.leaves[i].values);
    const struct cpuid_table guest = boot(&host, FEATURES_HOST, 1);

    const uint32_t svm = BIT(2), sampling = BIT(10), counters = BIT(23) | BIT(24) | BIT(28);
    const uint32_t monitor = BIT(3), vmx = BIT(5), debug_store = BIT(2) | BIT(4) | BIT(15);
    const uint32_t waitpkg = BIT(5), shadow_stacks = BIT(7), five_levels = BIT(16);
    assert_false(VALUE(guest, 0x80000001, 0, ECX) & (svm | sampling | counters));
    assert_false(VALUE(guest, 1, 0, ECX) & (monitor | vmx | debug_store));
    assert_false(VALUE(guest, 7, 0, ECX) & (waitpkg | shadow_stacks | five_levels));
    assert_int_equal(VALUE(guest, 0xa, 0, EAX), 0);
    assert_int_equal(VALUE(guest, 0x80000000, 0, EAX), 0x80000008);
}

static void a_guest_goes_to_any_later_model_of_its_vendor(void **unused) {
    assert_string_equal(move(cascade_lake, FEATURES_HOST, ice_lake).text, "");
    assert_string_equal(move(cascade_lake, FEATURES_HOST, sapphire_rapids).text, "");
    assert_string_equal(move(ice_lake, FEATURES_HOST, sapphire_rapids).text, "");
    assert_string_equal(move(milan, FEATURES_HOST, genoa).text, "");
}

static void a_refusal_names_what_is_missing(void **unused) {
    assert_contains(move(ice_lake, FEATURES_HOST, cascade_lake).text, "lacks avx512ifma, sha_ni,");
    assert_contains(move(sapphire_rapids, FEATURES_HOST, ice_lake).text, "avx512_fp16");
    assert_contains(move(genoa, FEATURES_V4, milan).text, "lacks avx512f,");
    assert_contains(move(genoa, FEATURES_V2, ice_lake).text, "another vendor");
}

static void with_a_template_it_goes_back_too(void **unused) {
    assert_string_equal(move(sapphire_rapids, FEATURES_V4, cascade_lake).text, "");
    assert_string_equal(move(genoa, FEATURES_V4, genoa).text, "");
    assert_string_equal(move(genoa, FEATURES_V3, milan).text, "");
}

static void it_keeps_its_table_on_a_richer_host(void **unused) {
    const struct cpuid_table first = table_of(cascade_lake), second = table_of(sapphire_rapids),
                             saved = boot(&first, FEATURES_HOST, 4),
                             guest = restore(&saved, &second, 4);
    assert_memory_equal(&guest, &saved, sizeof guest);
}

static void an_update_that_changes_only_the_controls_of_speculation_strands_none(void **unused) {
    const struct cpuid_table before = table_of(ice_lake), saved = boot(&before, FEATURES_HOST, 1);
    struct cpuid_table after = before;
    for (unsigned i = 0; i < after.count; i++) {
        uint32_t *values = after.leaves[i].values;
        values[CPUID_EDX] ^= after.leaves[i].number == 7 ? 0xfc000400 | BIT(4) : 0;
        values[CPUID_EAX] += after.leaves[i].number == 1;
    }
    const struct cpuid_table guest = restore(&saved, &after, 1);
    assert_string_equal(cpuid_compare(&guest, &after).text, "");
}

static void the_vcpus_are_cores_of_one_socket(void **unused) {
    const struct cpuid_table intel = table_of(sapphire_rapids), amd = table_of(milan),
                             on_intel = boot(&intel, FEATURES_HOST, 3),
                             on_amd = boot(&amd, FEATURES_HOST, 3);
    assert_int_equal(VALUE(on_intel, 0xb, 0, EBX), 1);
    assert_int_equal(VALUE(on_intel, 0xb, 1, EBX), 3);
    assert_int_equal(VALUE(on_intel, 0xb, 1, EAX), 2);
    assert_int_equal(VALUE(on_intel, 4, 2, EAX), 3 << 26 | 0x143);
    assert_int_equal(VALUE(on_intel, 4, 3, EAX), 3 << 26 | 3 << 14 | 0x163);
    assert_int_equal(VALUE(on_amd, 0x80000008, 0, ECX), 2 << 12 | 2);
}

static void no_saved_table_gives_a_guest_what_is_not_listed(void **unused) {
    const struct cpuid_table host = table_of(sapphire_rapids),
                             usual = boot(&host, FEATURES_HOST, 4);
    for (int round = 0; round < 2000; round++) {
        struct cpuid_table saved = usual;
        for (uint64_t left = random_below(40); left > 0; left--)
            random_fill((uint32_t *)saved.leaves + random_below(sizeof saved.leaves / 4), 4);
        saved.count = random_below(CPUID_LEAVES_MAX + 1);
        const struct cpuid_table guest = restore(&saved, &host, 1 + random_below(4));
        assert_true(guest.count <= CPUID_LEAVES_MAX);
        assert_false(VALUE(guest, 0xd, 0, EAX) & ~0x2ffu);
        assert_false(VALUE(guest, 1, 0, ECX) & BIT(5));
        assert_false(VALUE(guest, 7, 0, EDX) & BIT(24));
    }
}

UNIT_TESTS(TEST(sapphire_rapids_gives_avx_512_and_no_trace_of_amx),
           TEST(a_host_that_offers_every_bit_gives_no_counter_and_no_waitpkg),
           TEST(a_guest_goes_to_any_later_model_of_its_vendor),
           TEST(a_refusal_names_what_is_missing), TEST(with_a_template_it_goes_back_too),
           TEST(it_keeps_its_table_on_a_richer_host),
           TEST(an_update_that_changes_only_the_controls_of_speculation_strands_none),
           TEST(the_vcpus_are_cores_of_one_socket),
           TEST(no_saved_table_gives_a_guest_what_is_not_listed))
