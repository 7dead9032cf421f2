#include "core/http/v1/fleet_usage.h"

#include "core/fleet/peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

struct asking {
    struct request *request;
    route_handler *then;
};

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

static void on_answers(void *userdata, json_t *answers) {
    AUTO_FREE struct asking *asking = userdata;
    json_decref(asking->request->notes);
    asking->request->notes = json_incref(answers);
    asking->then(asking->request);
}

void usage_gather(struct request *request, route_handler *then) {
    if (!fleet_is_on()) {
        then(request);
        return;
    }
    struct asking *asking = NEW(struct asking);
    *asking = (struct asking){request, then};
    peers_ask(NULL, "usage", NULL, on_answers, asking);
}

struct tenant_usage usage_of(const struct request *request, const struct tenant *tenant) {
    struct tenant_usage usage = {tenant_sessions(tenant), tenant->paused};
    const char *host;
    json_t *answer;
    json_object_foreach (request->notes, host, answer) {
        usage.sessions += json_get_integer(json_object_get(answer, tenant->name), "sessions");
        usage.paused += json_get_integer(json_object_get(answer, tenant->name), "paused");
    }
    return usage;
}

const char *usage_silent_host(const struct request *request) {
    const char *host;
    json_t *answer;
    json_object_foreach (request->notes, host, answer)
        if (json_is_null(answer))
            return host;
    return NULL;
}
