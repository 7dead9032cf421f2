#include "core/http/v1/secrets.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/network_plan.h"
#include "core/session/network/settings.h"
#include "core/tenant/secret.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/workers.h"

struct file_reading {
    char *folder;
    json_t *body;
};

/* One page holds them all. */
void list_secrets(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant)
        return;
    json_t *items = json_array(), *secret;
    const char *name;
    json_object_foreach (tenant->secrets, name, secret) {
        json_t *item = json_pack("{s:s}", "name", name);
        json_object_update_new(item, secret_describe(secret));
        json_array_append_new(items, item);
    }
    reply_json(request, 200, json_pack("{s:o, s:n}", "items", items, "next"));
}

static int read_secret(void *userdata, struct failure *failure) {
    const struct file_reading *reading = userdata;
    json_t *value =
        secret_read_file(reading->folder, json_get_string(reading->body, "file"), failure);
    return json_object_set_new(reading->body, "value", value) < 0 ? -EINVAL : 0;
}

/* The folder holds every tenant's files, so only an admin may say which is whose. */
static json_t *check_source(const struct request *request) {
    const char *file = json_get_string(request->body, "file");
    if (!file == !json_object_get(request->body, "value"))
        return problem_new(INVALID_REQUEST, "give exactly one of \"value\" and \"file\"");
    if (file && request->token->role != ROLE_ADMIN)
        return problem_new(FORBIDDEN, "\"file\" is for an admin's token");
    if (file && (*file == '/' || strstr(file, "..")))
        return problem_new(INVALID_REQUEST, "\"file\" must be a path within [egress] secrets_dir");
    return NULL;
}

void put_secret(struct request *request) {
    const char *name = request->parameters[1];
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant || !spend_audit(request))
        return;
    /* A new value is no reason to let it go to more places, or in another way. */
    static const char *const rules[] = {"header", "query", "inject", "methods", "paths"};
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (!json_object_get(request->body, rules[i]))
            json_object_set(request->body, rules[i],
                            json_object_get(json_object_get(tenant->secrets, name), rules[i]));
    json_t *problem = check_secret_name(name) ?: check_source(request) ?: make_secret_plain(name, request->body);
    if (!problem && !json_object_get(tenant->secrets, name) &&
        json_object_size(tenant->secrets) >= TENANT_SECRETS_MAX)
        problem = problem_new(TOO_LARGE, "a tenant may have %d secrets", TENANT_SECRETS_MAX);
    AUTO_FREE char *folder = copy_string(egress_settings()->secrets_dir);
    struct failure failure;
    if (problem)
        reply_problem(request, problem);
    else if (!json_object_get(request->body, "value") &&
             task_offload(submit_long_job, read_secret,
                          &(struct file_reading){folder, request->body}, &failure) < 0)
        refuse(request, INVALID_REQUEST, "\"file\": %s", failure.text);
    else if (tenant->is_leaving)
        refuse(request, NOT_FOUND, "the tenant has been deleted");
    else
        secret_put(tenant, name, request->body, request->token->id, reply_done, request);
}

void delete_secret(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (tenant && !json_object_get(tenant->secrets, request->parameters[1]))
        refuse(request, NOT_FOUND, "the tenant has no secret of that name");
    else if (tenant)
        secret_delete(tenant, request->parameters[1], request->token->id, reply_done, request);
}
