#include "core/http/e2b/volumes.h"

#include "core/http/e2b/access.h"
#include "core/http/e2b/adapt.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/volumes.h"
#include "core/image/volumes.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* Unless that variable is set, the SDKs send a volume's files to this domain, or else to E2B. */
#define NO_DOMAIN "set-e2b-volume-api-url.invalid"
/* No session's id has a space. */
#define SUBJECT "volume "

const struct field e2b_volume_fields[] = {{"name", FIELD_STRING, 1, NAME_BYTES_MAX}, {0}};

static json_t *describe(const char *name) {
    return json_pack("{s:s, s:s}", "volumeID", name, "name", name);
}

static void reply_with_token(struct request *request, json_t *volume) {
    const char *name = json_get_string(volume, "name");
    AUTO_FREE char *subject = format_string(SUBJECT "%s", name);
    json_t *description = describe(name);
    json_object_update_new(description,
                           json_pack("{s:o, s:s}", "token",
                                     e2b_access_token(request->token, request->tenant, subject),
                                     "domain", NO_DOMAIN));
    reply_json(request, equal(request->method, "POST") ? 201 : 200, description);
    reply_header(request, "Cache-Control", "no-store");
}

void e2b_create_volume(struct request *request) {
    request_divert(request, reply_with_token);
    if (e2b_name_tenant(request))
        create_volume(request);
}

void e2b_get_volume(struct request *request) {
    request_divert(request, reply_with_token);
    if (e2b_name_tenant(request))
        get_volume(request);
}

void e2b_delete_volume(struct request *request) {
    if (e2b_name_tenant(request))
        delete_volume(request);
}

void e2b_list_volumes(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    if (!tenant)
        return;
    json_t *items = json_array(), *volume;
    const char *name;
    json_object_foreach (volumes_of(tenant), name, volume)
        json_array_append_new(items, describe(name));
    reply_json(request, 200, items);
}

json_t *e2b_plan_mounts(const struct tenant *tenant, const json_t *mounts) {
    json_t *volumes = json_deep_copy(mounts);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        json_t *wanted = json_array_get(volumes, i);
        AUTO_FREE char *name = lower_case(copy_string(json_get_string(wanted, "name") ?: ""));
        if (json_object_get(json_object_get(volumes_of(tenant), name), "size"))
            json_object_set_new(wanted, "writable", json_true());
    }
    return volumes;
}

const char *e2b_find_volume_token(const struct request *request, struct token **ret_token) {
    const char *name = after_prefix(request->path, "/volumecontent/") ?: "";
    AUTO_FREE char *subject = format_string(SUBJECT "%.*s", (int)strcspn(name, "/"), name);
    struct token *token = e2b_token_behind(
        after_prefix(request_header(request, "Authorization") ?: "", "Bearer ") ?: "", subject);
    return token ? accept_token(token, ret_token)
                 : "the token is not this volume's; connect to it again";
}
