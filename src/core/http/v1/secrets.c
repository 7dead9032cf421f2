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

#define TENANT_SECRETS_MAX 1000

struct file_reading {
    struct job job;
    struct request *request;
    char *folder;
    json_t *value;
    struct failure failure;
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

static void store(struct request *request) {
    if (request->tenant->is_leaving)
        refuse(request, NOT_FOUND, "the tenant has been deleted");
    else
        secret_put(request->tenant, request->parameters[1], request->body, request->token->id,
                   reply_done, request);
}

static void read_secret(struct job *job) {
    struct file_reading *reading = CONTAINER_OF(job, struct file_reading, job);
    reading->value = secret_read_file(
        reading->folder, json_get_string(reading->request->body, "file"), &reading->failure);
}

static void on_secret_read(struct job *job) {
    AUTO_FREE struct file_reading *reading = CONTAINER_OF(job, struct file_reading, job);
    free(reading->folder);
    if (json_object_set_new(reading->request->body, "value", reading->value) < 0)
        refuse(reading->request, INVALID_REQUEST, "\"file\": %s", reading->failure.text);
    else
        store(reading->request);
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
    if (problem) {
        reply_problem(request, problem);
    } else if (json_object_get(request->body, "value")) {
        store(request);
    } else {
        struct file_reading *reading = NEW(struct file_reading);
        *reading = (struct file_reading){.request = request,
                                         .folder = copy_string(egress_settings()->secrets_dir)};
        submit_long_job(&reading->job, read_secret, on_secret_read);
    }
}

void delete_secret(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (tenant && !json_object_get(tenant->secrets, request->parameters[1]))
        refuse(request, NOT_FOUND, "the tenant has no secret of that name");
    else if (tenant)
        secret_delete(tenant, request->parameters[1], request->token->id, reply_done, request);
}
