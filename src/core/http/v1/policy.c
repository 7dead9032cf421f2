#include "core/http/v1/policy.h"

#include <math.h>
#include <strings.h>

#include "core/http/server/problem.h"
#include "core/image/images.h"
#include "core/image/own_images.h"
#include "core/session/session.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define TIMEOUT_DEFAULT_S 600
#define EGRESS_BYTES_DEFAULT 100e6
#define DOWNLOAD_BYTES_DEFAULT (10.0 * GIB)
#define CONNECTIONS_PER_S_DEFAULT 20

/* One that was imported for a tenant is that tenant's alone, whatever any policy says. */
bool tenant_has_image(const struct tenant *tenant, const struct image *image) {
    const json_t *images = json_object_get(tenant->policy, "images");
    if (!image->is_ready || json_object_get(image->manifest, "tenant"))
        return image->is_ready &&
               json_get_integer(image->manifest, "tenant_number") == tenant->number;
    return images ? json_lists(images, image->name) || json_lists(images, image->reference)
                  : !image->id || equal(tenant->name, DEFAULT_TENANT) || image_find(image->name);
}

static bool tenant_has_size(const struct tenant *tenant, const struct size *size) {
    const json_t *sizes = json_object_get(tenant->policy, "sizes");
    return !sizes || json_lists(sizes, size->name);
}

static bool is_tenants(const void *tenant, const struct image *image) {
    return tenant_has_image(tenant, image);
}

static const struct image *newest(const struct tenant *tenant, const char *name) {
    AUTO_FREE char *own = name ? own_image_name(tenant, name) : NULL;
    return name ? image_choose(own, is_tenants, tenant) ?: image_choose(name, is_tenants, tenant)
                : NULL;
}

static const char *first_listed(const struct tenant *tenant, const char *list) {
    return json_string_value(json_array_get(json_object_get(tenant->policy, list), 0));
}

static bool will_have_image(const struct tenant *tenant, const char *name) {
    for (size_t i = 0; name && image_at(i); i++) {
        struct image later = *image_at(i);
        later.is_ready = image_is_on_its_way(&later);
        if (tenant_has_image(tenant, &later) &&
            (strcasecmp(name, later.reference) == 0 ||
             (strcasecmp(name, later.name) == 0 && later.rank >= 0)))
            return true;
    }
    return false;
}

json_t *policy_find_image(const struct tenant *tenant, const char *name,
                          const struct image **ret_image) {
    const char *wanted = name ?: session_settings()->default_image;
    *ret_image = newest(tenant, wanted)
                     ?: name ? NULL
                             : newest(tenant, first_listed(tenant, "images"));
    if (*ret_image)
        return NULL;
    AUTO_FREE char *own = own_image_name(tenant, wanted);
    if (will_have_image(tenant, own) || will_have_image(tenant, name ?: first_listed(tenant, "images") ?: wanted))
        return problem_new(CAPACITY_UNAVAILABLE, "the image is still on its way to this host");
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; image_at(i) && known.size < KIB; i++)
        if (tenant_has_image(tenant, image_at(i)))
            buffer_printf(&known, "%s%s", known.size ? ", " : "", image_at(i)->reference);
    return problem_new(IMAGE_NOT_APPROVED,
                       "\"image\": the tenant %s has no \"%s\" on this host; it has %s",
                       tenant->name, wanted, known.data ?: "none");
}

json_t *policy_find_size(const struct tenant *tenant, const char *name,
                         const struct size **ret_size) {
    const struct session_settings *settings = session_settings();
    const char *wanted = name ?: settings->default_size;
    const struct size *size = size_find(settings, wanted);
    if (!name && !tenant_has_size(tenant, size))
        size = size_find(settings, first_listed(tenant, "sizes") ?: wanted);
    *ret_size = size;
    if (size && tenant_has_size(tenant, size))
        return NULL;
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < settings->size_count; i++)
        if (tenant_has_size(tenant, &settings->sizes[i]))
            buffer_printf(&known, "%s%s", known.size ? ", " : "", settings->sizes[i].name);
    return problem_new(size ? FORBIDDEN : INVALID_REQUEST,
                       "\"size\": the tenant %s has no \"%s\"; it has %s", tenant->name, wanted,
                       known.data ?: "none");
}

static json_t *number_of(double value) {
    return value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
}

json_t *policy_apply(const struct tenant *tenant, const struct bounded *bounded,
                     const json_t *wanted, json_t *effective) {
    double host_most = bounded->host_most ?: INFINITY;
    double tenant_most = bounded->tenant_most ? json_number_value(bounded->tenant_most) : INFINITY;
    json_t *given = json_object_get(wanted, bounded->name);
    double value = given ? json_number_value(given)
                         : fmin(bounded->usual ?: INFINITY, fmin(host_most, tenant_most));
    if (value > fmin(tenant_most, host_most)) {
        json_t *problem =
            value > tenant_most
                ? problem_new(FORBIDDEN, "\"%s\" may be at most %.15g for the tenant %s",
                              bounded->path, tenant_most, tenant->name)
                : problem_new(INVALID_REQUEST, "\"%s\" may be at most %.15g on this host",
                              bounded->path, host_most);
        json_object_update_new(problem, json_pack("{s:s, s:o}", "field", bounded->path, "most",
                                                  number_of(fmin(tenant_most, host_most))));
        return problem;
    }
    if (given || isfinite(value))
        json_object_set_new(effective, bounded->name,
                            given ? json_incref(given) : number_of(value));
    return NULL;
}

/* Unless the policy sets them, its largest size does. */
static json_t *size_ceilings(const struct tenant *tenant) {
    const struct session_settings *settings = session_settings();
    uint64_t cpus = 1, memory_mib = VMM_MEMORY_MIB_MIN;
    for (const struct size *size = settings->sizes; size < settings->sizes + settings->size_count;
         size++) {
        if (!tenant_has_size(tenant, size))
            continue;
        cpus = MAX(cpus, size->vcpus);
        memory_mib = MAX(memory_mib, size->memory_bytes / MIB);
    }
    json_t *ceilings = json_pack("{s:I, s:I}", "max_cpus", (json_int_t)cpus, "max_memory_mib",
                                 (json_int_t)memory_mib);
    json_object_update_existing(ceilings, tenant->policy);
    return ceilings;
}

json_t *policy_apply_size(const struct tenant *tenant, const struct size *named,
                          const json_t *wanted, json_t *effective, struct size *ret_size) {
    static const char *const names[][2] = {{"cpus", "max_cpus"}, {"memory_mib", "max_memory_mib"}};
    AUTO_JSON json_t *ceilings = size_ceilings(tenant);
    json_t *problem = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(names) && !problem; i++)
        if (json_object_get(wanted, names[i][0]))
            problem = policy_apply(
                tenant,
                &(struct bounded){names[i][0], names[i][0],
                                  .tenant_most = json_object_get(ceilings, names[i][1])},
                wanted, effective);
    *ret_size = *named;
    ret_size->vcpus = (uint64_t)json_get_integer(effective, "cpus") ?: named->vcpus;
    ret_size->memory_bytes = json_get_integer(effective, "memory_mib") * MIB ?: named->memory_bytes;
    return problem;
}

json_t *policy_apply_timeout(const struct tenant *tenant, uint64_t age, const json_t *wanted,
                             json_t *effective) {
    double left =
        json_get_number(tenant->policy, "max_lifetime_s", INFINITY) - (double)age / SECOND;
    double most =
        fmin(json_get_number(tenant->policy, "max_timeout_s", INFINITY), fmax(floor(left), 0));
    AUTO_JSON json_t *ceiling = json_real(most); /* NULL for infinity */
    return policy_apply(tenant,
                        &(struct bounded){"timeout_s", "timeout_s", TIMEOUT_DEFAULT_S,
                                          (double)session_settings()->max_timeout_s, ceiling},
                        wanted, effective);
}

json_t *policy_apply_paused_ttl(const struct tenant *tenant, const json_t *wanted,
                                json_t *effective) {
    const struct bounded pause = {
        "paused_ttl_s", "paused_ttl_s",
        json_get_number(tenant->policy, "paused_ttl_s", PAUSED_TTL_DEFAULT_S),
        .tenant_most = json_object_get(tenant->policy, "paused_ttl_s")};
    return policy_apply(tenant, &pause, wanted, effective);
}

json_t *policy_apply_idle_timeout(const struct tenant *tenant, const json_t *wanted,
                                  json_t *effective) {
    static const char name[] = "idle_timeout_s";
    if (json_get_number(wanted, name, 0) > 0 && json_get_duration(wanted, name) < MILLISECOND)
        return problem_new(INVALID_REQUEST, "\"%s\" must be 0, or at least 0.001", name);
    /* Zero turns it off, as far as the tenant may. */
    json_object_set_new(effective, name, json_null());
    return policy_apply(
        tenant,
        &(struct bounded){name, name,
                          .tenant_most = json_object_get(tenant->policy, "max_idle_timeout_s")},
        json_get_number(wanted, name, 0) > 0 ? wanted : NULL, effective);
}

json_t *policy_apply_limits(const struct tenant *tenant, const struct size *size,
                            const json_t *wanted, json_t *effective) {
    const struct session_settings *host = session_settings();
    const struct {
        const char *name;
        double usual;
        uint64_t host_most;
    } limits[] = {
        {"disk_bytes", (double)size->disk_bytes, host->max_disk_bytes},
        {"processes", (double)size->processes, host->max_processes},
        {"disk_bytes_per_s", (double)size->disk_rate.bytes_per_s, host->max_disk_rate.bytes_per_s},
        {"disk_ops_per_s", (double)size->disk_rate.operations_per_s,
         host->max_disk_rate.operations_per_s},
        {"cpu_s"},
        {"egress_bytes", EGRESS_BYTES_DEFAULT},
        {"download_bytes", DOWNLOAD_BYTES_DEFAULT},
        {"connections_per_s", CONNECTIONS_PER_S_DEFAULT},
    };
    json_t *problem = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(limits) && !problem; i++) {
        AUTO_FREE char *path = format_string("limits.%s", limits[i].name);
        const struct bounded bounded = {
            limits[i].name, path, limits[i].usual, (double)limits[i].host_most,
            json_object_get(json_object_get(tenant->policy, "limits"), limits[i].name)};
        problem = policy_apply(tenant, &bounded, wanted, effective);
    }
    return problem;
}
