#include "core/http/v1/fleet_usage.h"

#include "core/fleet/peers.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

json_t *usage_answer(void) {
    json_t *answer = json_object();
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        if (tenant_sessions(tenant) + tenant->paused > 0)
            json_object_set_new(answer, tenant->name,
                                json_pack("{s:I, s:I}", "sessions",
                                          (json_int_t)tenant_sessions(tenant), "paused",
                                          (json_int_t)tenant->paused));
    return answer;
}

json_t *usage_gather(void) {
    return fleet_is_on() ? peers_ask(NULL, PEER_USAGE, NULL) : NULL;
}

struct tenant_usage usage_of(json_t *answers, const struct tenant *tenant) {
    struct tenant_usage usage = {tenant_sessions(tenant), tenant->paused};
    const char *host;
    json_t *answer;
    json_object_foreach (answers, host, answer) {
        usage.sessions += json_get_integer(json_object_get(answer, tenant->name), "sessions");
        usage.paused += json_get_integer(json_object_get(answer, tenant->name), "paused");
    }
    return usage;
}

const char *usage_silent_host(json_t *answers) {
    const char *host;
    json_t *answer;
    json_object_foreach (answers, host, answer)
        if (json_is_null(answer))
            return host;
    return NULL;
}
