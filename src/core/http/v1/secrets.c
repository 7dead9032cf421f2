#include "core/http/v1/secrets.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/network_plan.h"
#include "core/outbound/vault.h"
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

/* The folder and the vault hold every tenant's secrets, so only an admin may say which is whose. */
static json_t *check_source(const struct request *request) {
    const char *file = json_get_string(request->body, "file"),
               *reference = json_get_string(request->body, "vault");
    if (!!file + !!reference + !!json_object_get(request->body, "value") != 1)
        return problem_new(INVALID_REQUEST,
                           "give exactly one of \"value\", \"file\" and \"vault\"");
    if ((file || reference) && request->token->role != ROLE_ADMIN)
        return problem_new(FORBIDDEN, "\"%s\" is for an admin's token", file ? "file" : "vault");
    if (file && (*file == '/' || strstr(file, "..")))
        return problem_new(INVALID_REQUEST, "\"file\" must be a path within [egress] secrets_dir");
    return reference && vault_reference_flaw(reference)
               ? problem_new(INVALID_REQUEST, "\"vault\": %s", vault_reference_flaw(reference))
               : NULL;
}

/* A slip is found now, and not by the first session that needs the secret. */
WAITS static json_t *try_source(json_t *body) {
    AUTO_FREE char *folder = copy_string(egress_settings()->secrets_dir);
    const char *reference = json_get_string(body, "vault");
    struct failure failure;
    if (reference && vault_fetch(reference, 0, &failure) < 0)
        return problem_new(failure.error == -ENODATA ? INVALID_REQUEST : VAULT_UNAVAILABLE, "%s",
                           failure.text);
    if (json_object_get(body, "file") &&
        task_offload(submit_long_job, read_secret, &(struct file_reading){folder, body}, &failure) <
            0)
        return problem_new(INVALID_REQUEST, "\"file\": %s", failure.text);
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
    if (problem || (problem = try_source(request->body)))
        reply_problem(request, problem);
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
