#include "core/http/e2b/adapt.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/sessions.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/text.h"
#include "lib/utf8.h"

void e2b_replace_body(struct request *request, json_t *body) {
    json_decref(request->body);
    request->body = body;
}

void e2b_reply_nothing(struct request *request, json_t *result) {
    reply_json(request, 200, json_object());
}

bool e2b_add_user(struct request *request, json_t *operation) {
    const char *basic = after_prefix(request_header(request, "Authorization") ?: "", "Basic ");
    AUTO_BUFFER struct buffer pair = {0};
    bool is_readable = !basic || append_unbase64(&pair, basic);
    const char *user = query_string(request, "username") ?: (is_readable ? pair.data : NULL) ?: "";
    size_t size = strcspn(user, ":");
    if (!is_readable || size > USER_BYTES_MAX || !utf8_is_valid(user, size)) {
        refuse(request, INVALID_REQUEST, "the user must be a name of at most %d bytes",
               USER_BYTES_MAX);
        return false;
    }
    if (size > 0)
        json_object_set_new(operation, "user", json_stringn(user, size));
    return true;
}

struct tenant *e2b_tenant(struct request *request) {
    AUTO_JSON json_t *names = token_tenant_names(request->token);
    if (json_array_size(names) <= 1)
        return choose_tenant(request, NULL);
    refuse(request, INVALID_REQUEST,
           "this token has several tenants, and the SDK cannot name one; use a token for one");
    return NULL;
}

bool e2b_name_tenant(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    request->parameters[1] = request->parameters[0];
    request->parameters[0] = copy_string(tenant ? tenant->name : "");
    return tenant != NULL;
}

bool e2b_starts_from_home(const struct session *session) {
    const struct image *image = image_named(json_get_string(session->settings, "image"));
    return !image || !json_get_bool(image->manifest, "is_template") ||
           equal(image->cwd, "/home/user");
}
