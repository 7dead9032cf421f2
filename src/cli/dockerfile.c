#include "cli/dockerfile.h"

#include <sys/stat.h>

#include "cli/builder.h"
#include "cli/sessions.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define BUILDER_IMAGE "dev"
/* As dockerfile.sh has it. */
#define WORK "/build"

__asm__(".pushsection .rodata\n"
        "build_script: .incbin \"" BUILD_SCRIPT "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char build_script[];

/* A path to free, or NULL. */
static char *find_dockerfile(const struct invocation *invocation, struct failure *failure) {
    static const char *const names[] = {"Dockerfile", "dockerfile", "Containerfile"};
    const char *folder = invocation->arguments[0], *given = option_of(invocation, "file");
    struct stat status;
    if (given && stat(given, &status) == 0 && !S_ISDIR(status.st_mode))
        return copy_string(given);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_FREE char *path = format_string("%s/%s", folder, given ?: names[i]);
        if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
            return copy_string(path);
    }
    fail(failure, -ENOENT, "there is no file %s in %s", given ?: *names, folder);
    return NULL;
}

/* Unless hosts were named, all that the tenant's policy allows. */
static int choose_network(struct client *client, json_t *wanted, struct failure *failure) {
    if (json_object_get(wanted, "network"))
        return 0;
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/tenants/");
    append_escaped(&path, json_get_string(wanted, "tenant"));
    AUTO_JSON json_t *tenant = NULL, *host = NULL;
    if (client_call(client, &(struct api_call){"GET", path.data}, &tenant, failure) < 0 ||
        client_call(client, &(struct api_call){"GET", "/v1/host"}, &host, failure) < 0)
        return failure->error;
    const json_t *ceiling = json_object_get(tenant, "network");
    json_t *allow = equal(json_get_string(host, "isolation"), "gvisor")
                        ? json_object_get(ceiling, "gvisor_allow")
                        : NULL;
    allow = allow ?: json_object_get(ceiling, "allow");
    if (json_array_size(allow) > 0)
        json_object_set_new(wanted, "network", json_pack("{s:O}", "allow", allow));
    return 0;
}

/* The cache is a full snapshot of the last builder. There may be none, or none that fits. */
static int open_builder(struct builder *builder, json_t *wanted, const char *cache,
                        struct failure *failure) {
    AUTO_JSON json_t *cached = json_deep_copy(wanted);
    json_object_set_new(cached, "snapshot", json_string(cache));
    return cache && builder_open(builder, cached, failure) == 0
               ? 0
               : builder_open(builder, wanted, failure);
}

static json_t *script_with(const char *step) {
    return json_pack("[s, s, s, s, s]", "bash", "-c", build_script, "build", step);
}

static int run_buildah(struct builder *builder, const struct invocation *invocation,
                       const char *dockerfile, struct failure *failure) {
    static const char *const passed[] = {"build-arg", "target"};
    json_t *argv = script_with("build");
    for (size_t i = 0; i < ARRAY_SIZE(passed); i++) {
        const json_t *values = json_object_get(invocation->options, passed[i]);
        for (size_t j = 0; j < json_array_size(values); j++)
            json_array_append_new(argv, json_sprintf("--%s=%s", passed[i],
                                                     json_string_value(json_array_get(values, j))));
    }
    return builder_run(builder, dockerfile, json_pack("{s:o}", "argv", argv), failure);
}

/* The image is whole without it, so a failure is only a warning. */
static void keep_cache(struct builder *builder, json_t *import) {
    struct failure failure;
    AUTO_FREE char *path = format_string("%s/snapshot", builder->path);
    AUTO_JSON json_t *snapshot = NULL, *body = json_pack("{s:s}", "kind", "full");
    if (builder_run(builder, "tidying", json_pack("{s:o}", "argv", script_with("tidy")), &failure) <
            0 ||
        client_call(builder->client, &(struct api_call){"POST", path, .json = body}, &snapshot,
                    &failure) < 0)
        log_warning("this build's steps are not cached: %s", failure.text);
    json_object_set(import, "build_cache", json_object_get(snapshot, "id"));
}

int dockerfile_build(struct invocation *invocation, const char *cache, json_t *import,
                     FILE *archive, struct failure *failure) {
    AUTO_FREE char *dockerfile = find_dockerfile(invocation, failure);
    AUTO_JSON json_t *wanted = dockerfile ? session_from_options(invocation, failure) : NULL;
    uint64_t disk_gib = 0;
    if (!wanted || option_number(invocation, "disk-gib", &disk_gib, failure) < 0)
        return failure->error;
    json_object_update_missing_new(
        wanted, json_pack("{s:s, s:s}", "image", BUILDER_IMAGE, "tenant", "default"));
    if (disk_gib)
        json_object_set_new(
            wanted, "limits",
            json_pack("{s:I}", "disk_bytes", (json_int_t)(MIN(disk_gib, MIB) * GIB)));

    struct builder builder = {&invocation->client};
    int result = choose_network(builder.client, wanted, failure);
    result = result
                 ?: open_builder(&builder, wanted, option_of(invocation, "no-cache") ? NULL : cache,
                                 failure);
    result =
        result
            ?: builder_upload(&builder, invocation->arguments[0], WORK "/context", false, failure);
    result = result ?: builder_upload(&builder, dockerfile, WORK "/Dockerfile", false, failure);
    result = result ?: run_buildah(&builder, invocation, dockerfile, failure);
    result = result ?: builder_download(&builder, WORK "/image.tar", false, archive, failure);
    if (result == 0)
        keep_cache(&builder, import);
    builder_close(&builder);
    return result;
}
