#include "core/http/v1/builder.h"

#include <math.h>

#include "core/http/server/problem.h"
#include "core/http/v1/helper_session.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/policy.h"
#include "core/sandbox/backend.h"
#include "core/sandbox/command.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/workspace.h"
#include "core/session/delete.h"
#include "core/session/settings.h"
#include "core/session/snapshot.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"

#define BUILDER_IMAGE "dev"
#define DISK_BYTES_USUAL (20.0 * GIB)
/* For its files to begin to come. */
#define IDLE_TIMEOUT_S 300
#define CACHE_TTL_S (7.0 * 24 * 3600)
#define CONFIG_BYTES_MAX (48 * KIB)
#define BASE_BYTES_MAX (64 * GIB)
#define BASE_NAMES_BYTES_MAX KIB
#define REFERENCE_CHARS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.:-"
#define OUTPUT_BYTES (64 * MIB)

__asm__(".pushsection .rodata\n"
        "builder_script: .incbin \"" BUILDER_SCRIPT "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char builder_script[];

struct step {
    struct command command;
    struct builder *builder;
};

WAITS static json_t *start(const struct builder *builder, const struct image *image, json_t *given,
                           struct session **ret_session) {
    AUTO_JSON json_t *body = given;
    json_object_set_new(body, "user", json_string("root"));
    return helper_session_start(
        (struct session_plan){builder->tenant, builder->actor, PURPOSE_BUILD, image}, body,
        ret_session);
}

/* A cache from another size, or from an earlier release of the image, does not open. */
json_t *builder_open(struct builder *builder, const json_t *wanted, const char *cache) {
    const struct tenant *tenant = builder->tenant;
    const struct image *image = image_find(BUILDER_IMAGE);
    if (!image || !image->is_ready)
        return problem_new(IMAGE_NOT_APPROVED, "a build needs the image \"" BUILDER_IMAGE
                                               "\", which this host does not have");
    double disk =
        fmin(fmin(DISK_BYTES_USUAL, (double)session_settings()->max_disk_bytes),
             json_get_number(json_object_get(tenant->policy, "limits"), "disk_bytes", INFINITY));
    AUTO_JSON json_t *body = json_pack(
        "{s:s, s:O*, s:i, s:{s:o}, s:{s:I}}", "image", image->reference, "size",
        json_object_get(wanted, "size"), "idle_timeout_s",
        (int)fmin(IDLE_TIMEOUT_S, json_get_number(tenant->policy, "max_idle_timeout_s", INFINITY)),
        "network", "allow",
        json_deep_copy(json_object_get(wanted, "allow")) ?: network_widest(tenant, isolation->name),
        "limits", "disk_bytes",
        (json_int_t)(json_get_integer(wanted, "disk_bytes") ?: (int64_t)disk));
    if (cache) {
        json_t *cached = json_deep_copy(body);
        json_object_set_new(cached, "snapshot", json_string(cache));
        json_decref(start(builder, image, cached, &builder->session));
    }
    return builder->session ? NULL : start(builder, image, json_incref(body), &builder->session);
}

void builder_close(struct builder *builder) {
    AUTO_SESSION struct session *session = builder->session;
    builder->session = NULL;
    if (session)
        session_delete(session, builder->actor);
}

static int check_running(const struct session *session, struct failure *failure) {
    if (!session_is_live(session))
        return fail(failure, -ECANCELED, "the session that builds it has ended: %s",
                    json_get_string(session->end_details, "cause")
                        ?: end_reason_names[session->reason]);
    return session_is_paused(session)
               ? fail(failure, -ECANCELED, "the host has paused the session that builds it")
               : 0;
}

static void on_output(struct command *command, const char *data, size_t size) {
    build_log_write(&CONTAINER_OF(command, struct step, command)->builder->log, data, size);
}

/* Takes the script's arguments. Fails with -EBADMSG and its last line if that exits with an error.
 */
WAITS static int run(struct builder *builder, json_t *given, struct failure *failure) {
    AUTO_JSON json_t *arguments = given;
    struct session *session = builder->session;
    if (check_running(session, failure) < 0)
        return failure->error;
    json_t *argv = json_pack("[s, s, s, s]", "bash", "-c", builder_script, "build");
    json_array_extend(argv, arguments);
    char id[21];
    random_id(id, sizeof id);
    struct step step = {{session->expires - MIN(wall_now(), session->expires) + MINUTE, on_output},
                        builder};
    int result = command_run(session->sandbox,
                             json_pack("{s:s, s:o, s:I}", "id", id, "argv", argv,
                                       "max_output_bytes", (json_int_t)OUTPUT_BYTES),
                             &step.command, failure);
    result = check_running(session, failure) ?: result;
    return result == 0 && step.command.exit_code != 0
               ? fail(failure, -EBADMSG, "%s", build_log_last(&builder->log))
               : result;
}

/* Returns the file. */
WAITS static int download(const struct session *session, const char *path, uint64_t room,
                          struct failure *failure) {
    AUTO_CLOSE int file = draft_create(NULL);
    if (file < 0)
        return fail_because(failure, file, "cannot make a file");
    if (check_running(session, failure) < 0 ||
        sandbox_download(session->sandbox, path, file, room, failure) < 0)
        return failure->error == -EFBIG ? fail(failure, -EFBIG, "%s is over the %lu bytes that are left for it", path, room)
                                        : check_running(session, failure) ?: failure->error;
    lseek(file, 0, SEEK_SET);
    return take_fd(&file);
}

WAITS static int upload(const struct builder *builder, const char *path, int file,
                        struct failure *failure) {
    return check_running(builder->session, failure)
               ?: sandbox_upload(builder->session->sandbox, path, file, failure);
}

/* The host has an image in whichever form its isolation needs, so a guest makes the tar. */
WAITS static int export_root(const struct builder *builder, const struct image *image,
                             struct failure *failure) {
    AUTO_SESSION struct session *session = NULL;
    AUTO_JSON json_t *problem = start(builder, image, json_object(), &session);
    if (problem)
        return fail(failure, -EIO, "%s does not start: %s", image->reference,
                    json_get_string(problem, "detail"));
    int root = download(session, "/", BASE_BYTES_MAX, failure);
    session_delete(session, builder->actor);
    return root;
}

WAITS static int add_base(struct builder *builder, const struct image *image, const char *name,
                          struct failure *failure) {
    AUTO_FREE char *identity = format_string("%s %s", image->reference, image->digest);
    AUTO_FREE char *key =
        format_string("bases.localhost/%.32s", format_digest(digest_of_string(identity)).text);
    AUTO_JSON json_t *naming = json_pack("[s, s, s]", "name_base", key, name);
    int result = run(builder, json_incref(naming), failure);
    if (result != -EBADMSG)
        return result;
    AUTO_JSON json_t *adding = json_pack("[s, s, s, s]", "add_base", key, image->user, image->cwd);
    const char *variable;
    json_t *value;
    json_object_foreach (image->env, variable, value)
        json_array_append_new(adding, json_sprintf("%s=%s", variable, json_string_value(value)));
    AUTO_CLOSE int root = export_root(builder, image, failure);
    return MIN(root, 0) ?: upload(builder, "/build/base.tar", root, failure)
                        ?: run(builder, json_incref(adding), failure)
                        ?: run(builder, json_incref(naming), failure);
}

static bool is_for_all(const void *tenant, const struct image *image) {
    return !json_object_get(image->manifest, "tenant") && tenant_has_image(tenant, image);
}

WAITS static int add_named_base(struct builder *builder, const char *name,
                                struct failure *failure) {
    AUTO_FREE char *reference = copy_string(name);
    char *colon = strchr(reference, ':');
    if (colon)
        *colon = '@';
    const struct image *image;
    if (builder->is_for_all)
        return (image = image_choose(reference, is_for_all, builder->tenant))
                   ? add_base(builder, image, name, failure)
                   : fail(failure, -ENOENT, "localhost/%s: there is no \"%s\" without a tenant",
                          name, reference);
    AUTO_JSON json_t *problem = policy_find_image(builder->tenant, reference, &image);
    return problem ? fail(failure, -ENOENT, "localhost/%s: %s", name,
                          json_get_string(problem, "detail"))
                   : add_base(builder, image, name, failure);
}

WAITS static int add_named_bases(struct builder *builder, struct failure *failure) {
    if (run(builder, json_pack("[s]", "list_bases"), failure) < 0)
        return failure->error;
    AUTO_CLOSE int file = download(builder->session, "/build/bases", BASE_NAMES_BYTES_MAX, failure);
    AUTO_BUFFER struct buffer names = {0};
    int result = file < 0 ? file : 0;
    if (file >= 0)
        buffer_read(&names, file, BASE_NAMES_BYTES_MAX);
    buffer_append(&names, "", 1);
    for (char *rest = names.data, *name; result == 0 && (name = strsep(&rest, "\n")) && *name;)
        result = has_only(name, REFERENCE_CHARS)
                     ? add_named_base(builder, name, failure)
                     : fail(failure, -EPROTO, "a base's name is damaged");
    return result;
}

WAITS static int upload_dockerfile(const struct builder *builder, const char *text,
                                   struct failure *failure) {
    AUTO_CLOSE int file = draft_create(NULL);
    int result = file < 0 ? file : write_all(file, text, strlen(text));
    return result < 0 ? fail_because(failure, result, "cannot write the Dockerfile")
                      : upload(builder, "/build/Dockerfile", file, failure);
}

int builder_build(struct builder *builder, const json_t *wanted, const struct image *base,
                  struct failure *failure) {
    const char *dockerfile = json_get_string(wanted, "dockerfile"), *name;
    AUTO_FREE char *with_base = base ? format_string("FROM localhost/base\n%s", dockerfile) : NULL;
    if (dockerfile && upload_dockerfile(builder, with_base ?: dockerfile, failure) < 0)
        return failure->error;
    if (wanted &&
        (base ? add_base(builder, base, "base", failure) : add_named_bases(builder, failure)) < 0)
        return failure->error;
    json_t *arguments = json_pack("[s]", wanted ? "build" : "load"), *value;
    json_object_foreach (json_object_get(wanted, "args"), name, value)
        json_array_append_new(arguments,
                              json_sprintf("--build-arg=%s=%s", name, json_string_value(value)));
    if (json_get_string(wanted, "target"))
        json_array_append_new(arguments,
                              json_sprintf("--target=%s", json_get_string(wanted, "target")));
    if (json_get_string(wanted, "credentials"))
        json_array_append_new(arguments,
                              json_sprintf("--creds=%s", json_get_string(wanted, "credentials")));
    if (json_get_bool(wanted, "no_cache"))
        json_array_append_new(arguments, json_string("--no-cache"));
    if (json_get_bool(wanted, "insecure"))
        json_array_append_new(arguments, json_string("--tls-verify=false"));
    return run(builder, arguments, failure);
}

int builder_fetch(struct builder *builder, uint64_t room, json_t **ret_config,
                  struct failure *failure) {
    AUTO_CLOSE int file =
        download(builder->session, "/build/settings.json", CONFIG_BYTES_MAX, failure);
    AUTO_BUFFER struct buffer text = {0};
    if (file < 0)
        return file;
    buffer_read(&text, file, CONFIG_BYTES_MAX);
    *ret_config = json_repaired(text.data ?: "", text.size);
    return download(builder->session, "/build/root", room, failure);
}

json_t *builder_save_cache(struct builder *builder) {
    struct failure failure;
    AUTO_JSON json_t *summary = NULL;
    double ttl_s =
        fmin(CACHE_TTL_S, json_get_number(builder->tenant->policy, "max_snapshot_ttl_s", INFINITY));
    const struct snapshot_order order = {builder->actor, true, (uint64_t)(ttl_s * SECOND)};
    if (run(builder, json_pack("[s]", "tidy"), &failure) < 0 ||
        session_snapshot(builder->session, &order, &summary, &failure) < 0) {
        AUTO_FREE char *line =
            format_string("This build's steps are not cached: %s\n", failure.text);
        build_log_write(&builder->log, line, strlen(line));
    }
    return json_incref(json_object_get(summary, "id"));
}
