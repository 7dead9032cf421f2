#include "core/sandbox/host_class.h"

#include <cpuid.h>

#include "core/sandbox/backend.h"
#include "core/sandbox/gvisor/runsc.h"
#include "core/sandbox/settings.h"
#include "lib/cpu_features.h"
#include "lib/digest.h"
#include "lib/text.h"

#define CPU_DIGITS 12

static json_t *name_cpu(void) {
    unsigned words[6] = {0}, unused;
    __get_cpuid(1, &words[0], &unused, &words[1], &words[2]);
    __get_cpuid_count(7, 0, &unused, &words[3], &words[4], &unused);
    __get_cpuid_count(0xd, 0, &words[5], &unused, &unused, &unused);
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add(&hasher, words, sizeof words);
    return json_stringn(format_digest(hasher_end(&hasher)).text, CPU_DIGITS);
}

static void add_name(const char *name, void *list) {
    json_array_append_new(list, json_string(name));
}

/* The vendor comes first. */
static json_t *list_features(const struct cpu_features *features) {
    unsigned vendor[3] = {0}, unused;
    __get_cpuid(0, &unused, &vendor[0], &vendor[2], &vendor[1]);
    json_t *list = json_pack("[o]", json_repaired((const char *)vendor, sizeof vendor));
    features_for_each(features, add_name, list);
    return list;
}

json_t *host_class_offered(void) {
    const struct cpu_features own = features_of_this_cpu();
    bool is_kvm = equal(isolation->name, "kvm");
    return json_pack("{s:s, s:o, s:o}", "isolation", isolation->name, "cpu", name_cpu(),
                     is_kvm ? "features" : "runsc",
                     is_kvm ? list_features(&own) : runsc_releases(isolation_settings()->runsc));
}

/* A guest of gVisor's sees the host's own CPU, whatever the template. */
static json_t *find_needs(void) {
    if (!equal(isolation->name, "kvm"))
        return json_pack("{s:s, s:o, s:[I]}", "isolation", isolation->name, "cpu", name_cpu(),
                         "runsc", (json_int_t)runsc_installed);
    const struct cpu_features own = features_of_this_cpu(),
                              given = features_for_boot(
                                  cpu_template_named(isolation_settings()->cpu), &own);
    return json_pack("{s:s, s:o}", "isolation", isolation->name, "features", list_features(&given));
}

json_t *host_class_needed(void) {
    static json_t *needs;
    needs = needs ?: find_needs();
    return json_copy(needs);
}
