#include "core/http/v1/tenants.h"

#include <strings.h>

#include "core/http/server/auth.h"
#include "core/http/server/exec_events.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/billing.h"
#include "core/http/v1/fleet_usage.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/snapshots.h"
#include "core/image/image_removal.h"
#include "core/image/images.h"
#include "core/image/own_images.h"
#include "core/image/volumes.h"
#include "core/session/abuse.h"
#include "core/session/network/network.h"
#include "core/snapshot/garbage_collection.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

#define LIST_BYTES_MAX (64 * KIB)
#define COUNT_MAX 1000000

static const char *const actions[] = {"kill", "report", "off", NULL};

static const char *const priorities[] = {"low", "normal", NULL};

static const struct field abuse_fields[] = {
    {"mining", FIELD_CHOICE, .words = actions},
    {"mining_cpu_percent", FIELD_INTEGER, 1, 100 * VMM_VCPUS_MAX},
    {"mining_duration_s", FIELD_INTEGER, 1, SECONDS_MAX},
    {"exhaustion", FIELD_CHOICE, .words = actions},
    {"exhaustion_hits", FIELD_INTEGER, 1, INT32_MAX},
    {"exhaustion_window_s", FIELD_INTEGER, 1, SECONDS_MAX},
    {"scanning", FIELD_CHOICE, .words = actions},
    {"scanning_destinations", FIELD_INTEGER, 1, 10000},
    {"scanning_window_s", FIELD_INTEGER, 1, SECONDS_MAX},
    {"file_sharing", FIELD_CHOICE, .words = actions},
    {0},
};

static const struct field ceiling_fields[] = {
    {"allow", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    {"gvisor_allow", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    {0},
};

const struct field tenant_fields[] = {
    {"max_concurrent", FIELD_INTEGER, 0, COUNT_MAX},
    {"requests_per_s", FIELD_INTEGER, 1, COUNT_MAX},
    {"max_open_requests", FIELD_INTEGER, 1, COUNT_MAX},
    {"audit_bytes_per_day", FIELD_INTEGER, KIB, INT64_MAX / 2},
    {"images", FIELD_LIST, 0, LIST_BYTES_MAX},
    {"sizes", FIELD_LIST, 0, LIST_BYTES_MAX},
    {"max_cpus", FIELD_INTEGER, 1, VMM_VCPUS_MAX},
    {"max_memory_mib", FIELD_INTEGER, VMM_MEMORY_MIB_MIN, VMM_MEMORY_MIB_MAX},
    {"max_timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"max_lifetime_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"max_idle_timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"max_exec_timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"max_output_bytes", FIELD_INTEGER, 0, OUTPUT_BYTES_MAX},
    {"limits", FIELD_OBJECT, .members = limit_fields},
    {"volume_bytes", FIELD_INTEGER, 0, (int64_t)1 << 53},
    {"image_bytes", FIELD_INTEGER, 0, (int64_t)1 << 53},
    {"snapshot_bytes", FIELD_INTEGER, 0, (int64_t)1 << 53},
    {"max_snapshot_ttl_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"max_paused", FIELD_INTEGER, 0, COUNT_MAX},
    {"paused_ttl_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"monthly_budget", FIELD_DECIMAL, 0, (int64_t)1 << 53},
    {"require_kvm", FIELD_BOOLEAN},
    {"public_previews", FIELD_BOOLEAN},
    {"sudo", FIELD_BOOLEAN},
    {"tier", FIELD_STRING, 1, TIER_NAME_MAX},
    {"priority", FIELD_CHOICE, .words = priorities},
    {"network", FIELD_OBJECT, .members = ceiling_fields},
    {"broker_scopes", FIELD_LIST, 0, LIST_BYTES_MAX},
    {"abuse", FIELD_OBJECT, .members = abuse_fields},
    {"defaults", FIELD_OBJECT, .members = session_fields},
    {"name", FIELD_SHOWN},
    {"created_at", FIELD_SHOWN},
    {"sessions", FIELD_SHOWN},
    {"paused_sessions", FIELD_SHOWN},
    {"stored_bytes", FIELD_SHOWN},
    {"flagged", FIELD_SHOWN},
    {"flag", FIELD_SHOWN},
    {"given", FIELD_SHOWN},
    {"dropped", FIELD_SHOWN},
    {0},
};

static json_t *usual_policy(const struct tenant *tenant) {
    const struct session_settings *settings = session_settings();
    json_t *images = json_array(), *sizes = json_array();
    for (size_t i = 0; image_at(i); i++)
        if (tenant_has_image(tenant, image_at(i)) &&
            !json_object_get(image_at(i)->manifest, "tenant") &&
            !json_lists(images, image_at(i)->name))
            json_array_append_new(images, json_string(image_at(i)->name));
    for (size_t i = 0; i < settings->size_count; i++)
        json_array_append_new(sizes, json_string(settings->sizes[i].name));
    return json_pack("{s:I, s:I, s:I, s:I, s:o, s:o, s:I, s:n, s:n, s:n, s:n, s:{}, s:b, s:{s:[]}, "
                     "s:[], s:{}, s:I}",
                     "max_concurrent", (json_int_t)tenant_max_concurrent(tenant), "requests_per_s",
                     (json_int_t)tenant_requests_per_s(tenant), "max_open_requests",
                     (json_int_t)tenant_max_open_requests(tenant), "audit_bytes_per_day",
                     (json_int_t)tenant_audit_bytes_per_day(tenant), "images", images, "sizes",
                     sizes, "max_timeout_s", (json_int_t)settings->max_timeout_s, "max_lifetime_s",
                     "max_idle_timeout_s", "max_exec_timeout_s", "max_output_bytes", "limits",
                     "require_kvm", false, "network", "allow", "broker_scopes", "defaults",
                     "volume_bytes", (json_int_t)VOLUME_BYTES_DEFAULT);
}

static json_t *names_in(json_t *object) {
    json_t *names = json_array(), *unused;
    const char *name;
    json_object_foreach (object, name, unused)
        json_array_append_new(names, json_string(name));
    return names;
}

/* A tenant is not told how abuse is detected, nor whether it is suspected. */
static json_t *describe(const struct request *request, json_t *answers,
                        const struct tenant *tenant) {
    const struct tenant_usage usage = usage_of(answers, tenant);
    json_t *description =
        json_pack("{s:s, s:s, s:I, s:b, s:O?}", "name", tenant->name, "created_at",
                  format_time(tenant->created).text, "sessions", (json_int_t)usage.sessions,
                  "flagged", tenant->flag != NULL, "flag", tenant->flag);
    json_object_update_new(description, usual_policy(tenant));
    json_object_update_new(
        description,
        json_pack("{s:s, s:s, s:I, s:I, s:I, s:I, s:n, s:n}", "tier", DEFAULT_TIER, "priority",
                  "normal", "paused_sessions", (json_int_t)usage.paused, "stored_bytes",
                  (json_int_t)tenant->stored_bytes, "max_paused",
                  (json_int_t)tenant_max_paused(tenant), "snapshot_bytes",
                  (json_int_t)tenant_snapshot_bytes(tenant), "max_snapshot_ttl_s", "paused_ttl_s"));
    json_object_update_new(description,
                           json_pack("{s:o, s:n, s:n, s:n, s:b, s:b, s:I}", "given",
                                     names_in(tenant->policy), "monthly_budget", "max_cpus",
                                     "max_memory_mib", "public_previews", false, "sudo", true,
                                     "image_bytes", (json_int_t)IMAGE_BYTES_DEFAULT));
    json_object_update(description, tenant->policy);
    json_object_set_new(description, "abuse", abuse_policy(tenant));
    static const char *const for_admins[] = {"abuse", "flagged", "flag"};
    for (size_t i = 0; request->token->role != ROLE_ADMIN && i < ARRAY_SIZE(for_admins); i++)
        json_object_del(description, for_admins[i]);
    return description;
}

static json_t *describe_row(const json_t *row) {
    return json_incref(json_object_get(row, "tenant"));
}

void list_tenants(struct request *request) {
    struct page page;
    if (!query_page(request, &page))
        return;
    AUTO_JSON json_t *answers = usage_gather(), *rows = json_array();
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        if ((uint64_t)tenant->number > page.after && !tenant->is_leaving &&
            token_tenant(request->token, tenant->name) && json_array_size(rows) < page.fetch)
            json_array_append_new(rows,
                                  json_pack("{s:I, s:o}", "number", (json_int_t)tenant->number,
                                            "tenant", describe(request, answers, tenant)));
    reply_page(request, rows, describe_row);
}

static struct tenant *find_or_refuse(struct request *request) {
    struct tenant *tenant = token_tenant(request->token, request->parameters[0]);
    if (!tenant)
        refuse(request, NOT_FOUND, "there is no tenant \"%.80s\"", request->parameters[0]);
    return tenant;
}

/* `dropped` has the settings that a PUT has taken away, or is NULL. */
WAITS static void reply_tenant(struct request *request, unsigned status, json_t *dropped) {
    AUTO_JSON json_t *answers = status == 201 ? NULL : usage_gather();
    const struct tenant *tenant = find_or_refuse(request);
    if (!tenant)
        return;
    json_t *description = describe(request, answers, tenant);
    if (json_array_size(dropped) > 0)
        json_object_set(description, "dropped", dropped);
    reply_json(request, status, description);
}

void get_tenant(struct request *request) {
    if (act_for(request, token_tenant(request->token, request->parameters[0])))
        reply_tenant(request, 200, NULL);
}

static bool names_image(const char *name, const struct image *image) {
    return strcasecmp(name, image->name) == 0 || strcasecmp(name, image->reference) == 0;
}

/* An entry that the policy had already may be of an image that has since been deleted. */
static json_t *check_images(const json_t *policy, const struct tenant *old) {
    const json_t *images = json_object_get(policy, "images");
    const char *usual = json_get_string(json_object_get(policy, "defaults"), "image");
    for (size_t i = 0; i < json_array_size(images); i++) {
        const char *name = json_string_value(json_array_get(images, i));
        bool is_known = old && json_lists(json_object_get(old->policy, "images"), name);
        for (size_t j = 0; image_at(j); j++)
            is_known |= names_image(name, image_at(j));
        if (!is_known)
            return problem_new(INVALID_REQUEST,
                               "\"images\": \"%.80s\" matches no image; import it first", name);
    }
    for (size_t i = 0; usual && image_at(i); i++) {
        const struct image *image = image_at(i);
        bool is_owned = json_object_get(image->manifest, "tenant") != NULL;
        if (names_image(usual, image) &&
            (is_owned ? old && json_get_integer(image->manifest, "tenant_number") == old->number
                      : !images || json_lists(images, image->name) ||
                            json_lists(images, image->reference)))
            return NULL;
    }
    return usual ? problem_new(INVALID_REQUEST, "\"defaults.image\": \"%.80s\" matches no image%s",
                               usual, images ? " in \"images\"" : "")
                 : NULL;
}

/* Or every create that relies on them would be refused. */
static json_t *check_defaults(const char *name, json_t *policy) {
    const json_t *defaults = json_object_get(policy, "defaults");
    struct tenant planned = {.policy = policy};
    snprintf(planned.name, sizeof planned.name, "%s", name);
    const struct size *size;
    struct size changed;
    AUTO_JSON json_t *unused = json_object();
    if (!defaults)
        return NULL;
    AUTO_JSON json_t *problem =
        policy_find_size(&planned, json_get_string(defaults, "size"), &size) ?: policy_apply_size(&planned, size, defaults, unused, &changed)
            ?: policy_apply_timeout(&planned, 0, defaults, unused)
            ?: policy_apply_idle_timeout(&planned, defaults, unused)
            ?: policy_apply_limits(&planned, size, json_object_get(defaults, "limits"), unused);
    return problem ? problem_new(INVALID_REQUEST, "in \"defaults\", %s",
                                 json_get_string(problem, "detail"))
                   : NULL;
}

/* Adds the path of each setting that `old` has and `new` lacks. The fields bound the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static void list_dropped(json_t *paths, const char *prefix, json_t *old, const json_t *new) {
    const char *name;
    json_t *value;
    json_object_foreach (old, name, value) {
        AUTO_FREE char *path = format_string("%s%s.", prefix, name);
        if (json_object_get(new, name))
            list_dropped(paths, path, value, json_object_get(new, name));
        else
            json_array_append_new(paths, json_stringn(path, strlen(path) - 1));
    }
}

/* A PUT replaces the whole policy, so what a slip would cost is refused, or else named. */
static json_t *check_replacement(const struct request *request, const struct tenant *old,
                                 json_t *dropped) {
    if (old)
        list_dropped(dropped, "", old->policy, request->body);
    if (json_array_size(dropped) > 0 && request->is_body_blank)
        return problem_new(INVALID_REQUEST,
                           "the tenant %s has a policy, and this request has none; to reset it to "
                           "the defaults, send {}",
                           old->name);
    return NULL;
}

static json_t *check_policy(json_t *policy) {
    AUTO_FREE char *tier = lower_case(copy_string(json_get_string(policy, "tier") ?: ""));
    if (!has_only(tier, LOWER_CASE_AND_DIGITS "-"))
        return problem_new(INVALID_REQUEST, "\"tier\" is letters, digits and hyphens");
    if (*tier)
        json_object_set_new(policy, "tier", json_string(tier));
    const json_t *sizes = json_object_get(policy, "sizes");
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        const char *name = json_string_value(json_array_get(sizes, i));
        if (!size_find(session_settings(), name))
            return problem_new(INVALID_REQUEST, "\"sizes\": this host has no size \"%.80s\"", name);
    }
    if (json_object_get(json_object_get(policy, "defaults"), "tenant"))
        return problem_new(INVALID_REQUEST, "\"defaults\" cannot name a tenant");
    const char *name;
    json_t *secret, *network = json_object_get(policy, "network");
    json_object_foreach (json_object_get(json_object_get(policy, "defaults"), "secrets"), name,
                         secret)
        if (!json_is_object(secret) || json_object_size(secret) > 0)
            return problem_new(INVALID_REQUEST,
                               "each of \"defaults.secrets\" must be {}, for the tenant's own");
    return make_allow_list_plain(network, "allow", "network.allow")
               ?: make_allow_list_plain(network, "gvisor_allow", "network.gvisor_allow");
}

void put_tenant(struct request *request) {
    const char *name = lower_case(request->parameters[0]);
    if (!tenant_name_is_valid(name)) {
        refuse(request, INVALID_REQUEST,
               "a tenant's name is up to %d letters, digits and \"-_.\", and begins with a letter "
               "or a digit",
               TENANT_NAME_MAX);
        return;
    }
    const struct tenant *old = tenant_find(name);
    json_t *policy = request->body;
    AUTO_JSON json_t *dropped = json_array();
    json_t *problem = check_policy(policy) ?: check_budget_setting(policy) ?: check_images(policy, old) ?: check_defaults(name, policy);
    if (problem || (problem = check_replacement(request, old, dropped))) {
        reply_problem(request, problem);
        return;
    }
    bool is_new = !old,
         is_put = AWAIT_OR_REFUSE(request, NULL, tenant_put, name, policy, request->token->id);
    /* Another daemon may have stored something under a new one's name. */
    if (is_new)
        gc_schedule(name, 0);
    else
        networks_review(tenant_find(name));
    if (is_put)
        reply_tenant(request, is_new ? 201 : 200, dropped);
}

static struct tenant *find_deletable(struct request *request, json_t *answers) {
    struct tenant *tenant = find_or_refuse(request);
    if (!tenant)
        return NULL;
    const struct tenant_usage usage = usage_of(answers, tenant);
    if (equal(tenant->name, DEFAULT_TENANT))
        refuse(request, INVALID_STATE,
               "the tenant default always exists; set its max_concurrent to 0");
    else if (usage_silent_host(answers))
        refuse(request, FLEET_UNAVAILABLE,
               "the host %s does not say whether the tenant has sessions",
               usage_silent_host(answers));
    else if (usage.sessions + usage.paused > 0)
        refuse(request, INVALID_STATE, "the tenant has %lu sessions; delete them first",
               usage.sessions + usage.paused);
    return request_is_answered(request) ? NULL : tenant;
}

/* Returns whether it has. If not, the request is refused. `tenant` may be NULL. */
WAITS static bool shred(struct request *request, struct tenant *tenant) {
    if (!tenant)
        return false;
    const struct audit_entry entry = {"tenant.key_deleted", request->token->id, tenant->name};
    if (!AWAIT_OR_REFUSE(request, NULL, audit_record, entry) || !(tenant = find_or_refuse(request)))
        return false;
    json_t *problem = shred_tenant(tenant_ref(tenant));
    tenant_unref(tenant);
    if (problem)
        reply_problem(request, problem);
    return !problem;
}

/* Its key goes first, or a later tenant of that name would have its snapshots. */
void delete_tenant(struct request *request) {
    AUTO_JSON json_t *answers = usage_gather();
    struct tenant *tenant =
        shred(request, find_deletable(request, answers)) ? find_deletable(request, answers) : NULL;
    if (!tenant || !AWAIT_OR_REFUSE(request, NULL, tenant_delete, tenant, request->token->id))
        return;
    images_collect();
    volumes_collect();
    reply_empty(request, 204);
}

void delete_key(struct request *request) {
    if (shred(request, find_or_refuse(request)))
        reply_empty(request, 204);
}

void unflag_tenant(struct request *request) {
    struct tenant *tenant = find_or_refuse(request);
    if (tenant)
        tenant_unflag(tenant, request->token->id, reply_done, request);
}
