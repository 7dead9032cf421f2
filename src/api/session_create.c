#include "api/keys.h"
#include "api/problem.h"
#include "api/sessions.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "session/create.h"

#define NAME_BYTES_MAX 255
#define LABELS_BYTES_MAX (16 * KIB)
#define TIMEOUT_DEFAULT_S 600

static const struct field network_fields[] = {
    {"mode", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"allow", FIELD_LIST, 0, MIB, .is_unsupported = true},
    {0},
};

/* The last three bound a network, and a session without one is within any bound. */
static const struct field limit_fields[] = {
    {"disk_bytes", FIELD_INTEGER, DISK_BYTES_MIN, INT64_MAX},
    {"processes", FIELD_INTEGER, 1, INT32_MAX},
    {"egress_bytes", FIELD_INTEGER, 0, INT64_MAX},
    {"download_bytes", FIELD_INTEGER, 0, INT64_MAX},
    {"connections_per_s", FIELD_INTEGER, 0, INT32_MAX},
    {0},
};

const struct field session_fields[] = {
    {"tenant", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"image", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"size", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"idle_timeout_s", FIELD_SECONDS, 0, SECONDS_MAX},
    {"on_timeout", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"cwd", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"user", FIELD_STRING, 1, USER_BYTES_MAX},
    {"env", FIELD_MAP, 0, ENV_BYTES_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {"limits", FIELD_OBJECT, .members = limit_fields},
    {"network", FIELD_OBJECT, .members = network_fields},
    {"broker_scopes", FIELD_LIST, 0, MIB, .is_unsupported = true},
    {"secrets", FIELD_OBJECT, .is_unsupported = true},
    {"snapshot", FIELD_STRING, 1, NAME_BYTES_MAX, .is_unsupported = true},
    {"volumes", FIELD_ARRAY, .is_unsupported = true},
    {0},
};

struct pending_create {
    struct request *request;
    struct key_claim *claim;
    json_t *description;
};

/* Each check returns a problem, or NULL. */

static json_t *check_choice(const json_t *object, const char *name, const char *path,
                            const char *supported, const char *unsupported) {
    const char *value = json_get_string(object, name) ?: supported;
    if (strcasecmp(value, supported) == 0)
        return NULL;
    if (strcasecmp(value, unsupported) == 0)
        return problem_new(NOT_SUPPORTED, "\"%s\": \"%s\" is not supported by this release", path,
                           unsupported);
    return problem_new(INVALID_REQUEST, "\"%s\" must be \"%s\" or \"%s\"", path, supported,
                       unsupported);
}

static json_t *check_ceiling(const json_t *object, const char *name, const char *path,
                             uint64_t most) {
    return json_number_value(json_object_get(object, name)) > (double)most
               ? problem_new(INVALID_REQUEST, "\"%s\" may be at most %lu on this host", path, most)
               : NULL;
}

static json_t *check_policy(const json_t *body) {
    const struct session_settings *settings = session_settings();
    const json_t *limits = json_object_get(body, "limits");
    const char *tenant = json_get_string(body, "tenant") ?: DEFAULT_TENANT;
    if (!equal(tenant, DEFAULT_TENANT))
        return problem_new(NOT_FOUND, "\"tenant\": there is no tenant \"%s\"", tenant);
    return check_choice(body, "on_timeout", "on_timeout", "terminate", "pause")
               ?: check_choice(json_object_get(body, "network"), "mode", "network.mode", "none",
                               "allow_list")
               ?: check_ceiling(body, "timeout_s", "timeout_s", settings->max_timeout_s)
               ?: check_ceiling(limits, "disk_bytes", "limits.disk_bytes", settings->max_disk_bytes)
               ?: check_ceiling(limits, "processes", "limits.processes", settings->max_processes);
}

static json_t *no_such_image(const char *name) {
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; image_at(i); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", image_at(i)->reference);
    return problem_new(IMAGE_NOT_APPROVED, "\"image\": there is no \"%s\"; this host has %s", name,
                       known.data);
}

static json_t *no_such_size(const char *name) {
    const struct session_settings *settings = session_settings();
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < settings->size_count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", settings->sizes[i].name);
    return problem_new(INVALID_REQUEST, "\"size\": there is no \"%s\"; this host has %s", name,
                       known.data);
}

/* What the session shows: the defaults, with the request laid over them. */
static json_t *effective_settings(json_t *body, const struct image *image,
                                  const struct size *size) {
    json_t *settings =
        json_pack("{s:s, s:s, s:s, s:I, s:n, s:s, s:s, s:s, s:{}, s:{s:s}, s:{s:I, s:I}}", "tenant",
                  DEFAULT_TENANT, "image", image->reference, "size", size->name, "timeout_s",
                  (json_int_t)MIN(TIMEOUT_DEFAULT_S, session_settings()->max_timeout_s),
                  "idle_timeout_s", "on_timeout", "terminate", "cwd", image->cwd, "user",
                  image->user, "labels", "network", "mode", "none", "limits", "disk_bytes",
                  (json_int_t)size->disk_bytes, "processes", (json_int_t)size->processes);

    static const char *const copied[] = {"timeout_s", "idle_timeout_s", "user", "labels"};
    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(settings, copied[i], json_object_get(body, copied[i]));
    json_object_update(json_object_get(settings, "limits"), json_object_get(body, "limits"));

    const char *cwd = json_get_string(body, "cwd");
    if (cwd)
        json_object_set_new(settings, "cwd",
                            cwd[0] == '/' ? json_string(cwd)
                                          : json_sprintf("%s/%s", image->cwd, cwd));

    /* The names alone: the values are kept nowhere on the host. */
    json_t *names = json_object(), *value;
    const char *name;
    json_object_foreach (json_object_get(body, "env"), name, value)
        json_object_set_new(names, name, json_null());
    json_object_set_new(settings, "env", names);
    return settings;
}

static struct shape shape_within(const struct image *image, const struct size *size,
                                 const json_t *limits) {
    struct size limited = *size;
    limited.disk_bytes = json_get_integer(limits, "disk_bytes") / MIB * MIB;
    limited.processes = json_get_integer(limits, "processes");
    struct shape usual = shape_of(image, size), shape = shape_of(image, &limited);
    shape.is_one_off = !shape_equal(&shape, &usual);
    return shape;
}

static json_t *make_plan(json_t *body, struct session_plan *ret_plan) {
    const char *image_name = json_get_string(body, "image") ?: session_settings()->default_image;
    const char *size_name = json_get_string(body, "size") ?: session_settings()->default_size;
    const struct image *image = image_find(image_name);
    const struct size *size = size_find(session_settings(), size_name);
    if (!image || !size)
        return image ? no_such_size(size_name) : no_such_image(image_name);
    json_t *problem = check_policy(body);
    if (problem)
        return problem;

    json_t *settings = effective_settings(body, image, size);
    const json_t *limits = json_object_get(settings, "limits");
    json_t *env = json_copy(image->env);
    json_object_update(env, json_object_get(body, "env"));
    *ret_plan = (struct session_plan){
        .shape = shape_within(image, size, limits),
        .settings = settings,
        .assignment = json_pack("{s:s, s:s, s:o, s:O}", "user", json_get_string(settings, "user"),
                                "cwd", json_get_string(settings, "cwd"), "env", env, "processes",
                                json_object_get(limits, "processes")),
        .timeout = (uint64_t)(json_number_value(json_object_get(settings, "timeout_s")) * SECOND),
    };
    return NULL;
}

static void reply_created(struct request *request, json_t *description) {
    AUTO_FREE char *location = format_string("/v1/sessions/%s", json_get_string(description, "id"));
    reply_json(request, 201, description);
    reply_header(request, "Location", location);
}

/* The session exists whether or not its key could be stored, so the caller hears of it. */
static void on_key_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct pending_create *pending = userdata;
    if (failure)
        log_error("cannot record an idempotency key: %s", failure->text);
    reply_created(pending->request, pending->description);
}

static json_t *problem_of(const struct creation_result *result) {
    const char *text = result->failure->text;
    switch (result->outcome) {
    case CREATE_NO_CAPACITY:
        return problem_new(CAPACITY_UNAVAILABLE, "%s", text);
    case CREATE_INVALID:
        return problem_new(INVALID_REQUEST, "%s", text);
    case CREATE_START_FAILED: {
        json_t *problem = problem_new(START_FAILED, "%s. The session's console may say more", text);
        json_object_set_new(problem, "session_id", json_string(result->session->id));
        json_object_set_new(problem, "stage", json_string(result->stage));
        return problem;
    }
    default:
        return problem_from_host(result->failure);
    }
}

static void on_created(void *userdata, const struct creation_result *result) {
    struct pending_create *pending = userdata;
    if (result->outcome != CREATED) {
        if (pending->claim)
            idempotency_release(pending->claim);
        reply_problem(pending->request, problem_of(result));
        free(pending);
        return;
    }
    pending->request->session = result->session;
    session_begin_request(result->session);
    pending->description = session_describe(result->session);
    if (pending->claim)
        idempotency_record(pending->claim, pending->description, on_key_recorded, pending);
    else
        on_key_recorded(pending, NULL, NULL);
}

static void create(struct request *request, struct key_claim *claim, json_t *first_result) {
    if (first_result) {
        reply_created(request, json_incref(first_result));
        return;
    }
    struct session_plan plan = {0};
    json_t *problem = make_plan(request->body, &plan);
    if (problem) {
        if (claim)
            idempotency_release(claim);
        reply_problem(request, problem);
        return;
    }
    struct pending_create *pending = NEW(struct pending_create);
    *pending = (struct pending_create){request, claim};
    session_create(&plan, on_created, pending);
}

void create_session(struct request *request) {
    key_take(request, create);
}
