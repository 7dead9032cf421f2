#include "core/session/network/vault_secrets.h"

#include "core/outbound/vault.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/trace.h"

#define LONGEST_SLEEP (2 * SECOND)

static bool is_listed(const json_t *references, const char *reference) {
    for (size_t i = 0; i < json_array_size(references); i++)
        if (equal(json_string_value(json_array_get(references, i)), reference))
            return true;
    return false;
}

static void add_references(json_t *references, const struct tenant *tenant,
                           const json_t *settings) {
    const char *name;
    json_t *shown;
    json_object_foreach (json_object_get(settings, "secrets"), name, shown) {
        const char *reference = json_get_string(json_object_get(tenant->secrets, name), "vault");
        if (reference && equal(json_get_string(shown, "owner"), "tenant") &&
            !is_listed(references, reference))
            json_array_append_new(references, json_string(reference));
    }
}

int vault_secrets_fetch(const struct tenant *tenant, const json_t *settings, bool may_be_stale,
                        struct failure *failure) {
    AUTO_JSON json_t *references = json_array();
    add_references(references, tenant, settings);
    if (json_array_size(references) > 0)
        trace_stage("vault");
    for (size_t i = 0; i < json_array_size(references); i++) {
        const char *reference = json_string_value(json_array_get(references, i));
        if (vault_fetch(reference, vault_refresh_period(), failure) < 0 &&
            (task_is_cancelled() || !may_be_stale || !vault_has_answered(reference)))
            return task_check(failure) ?: (failure->error = -ENOLINK);
    }
    return 0;
}

WAITS static void fetch_unasked(void *reference) {
    AUTO_FREE char *own = copy_string(reference);
    vault_fetch(own, vault_refresh_period(), IGNORED);
}

bool secret_is_awaited(const json_t *secret) {
    const char *reference = json_get_string(secret, "vault");
    return reference && !vault_has_answered(reference);
}

const char *secret_current_value(const json_t *secret) {
    const char *reference = json_get_string(secret, "vault");
    if (secret_is_awaited(secret))
        task_start(fetch_unasked, (char *)reference);
    return reference ? vault_value(reference) : json_get_string(secret, "value");
}

WAITS static void refresh_one(void *references, size_t index) {
    vault_fetch(json_string_value(json_array_get(references, index)), vault_refresh_period() / 2,
                IGNORED);
}

/* It wakes often, so that a reload's shorter period takes effect soon. */
WAITS static void follow_rotation(void *unused) {
    for (uint64_t last = monotonic_now();
         task_sleep(MIN(vault_refresh_period(), LONGEST_SLEEP), IGNORED) == 0;) {
        if (monotonic_now() - last < vault_refresh_period())
            continue;
        AUTO_JSON json_t *references = json_array();
        LIST_FOR_EACH (struct session, session, sessions_live(), link)
            if (session->network.gateway)
                add_references(references, session->tenant, session->settings);
        last = monotonic_now();
        tasks_for_each(json_array_size(references), refresh_one, references);
        vault_forget_unused();
    }
}

void vault_secrets_start(void) {
    task_start(follow_rotation, NULL);
}
