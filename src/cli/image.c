#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/dockerfile.h"
#include "cli/recipe.h"
#include "cli/table.h"
#include "cli/transfer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define POLL_US 200000
#define IMAGE "/v1/images/*"

static int list(struct invocation *invocation, struct failure *failure) {
    return list_and_print(invocation, "/v1/images", "name version state current tenant bytes",
                          failure);
}

static int show(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "GET", IMAGE, NULL, failure);
}

static int set_published(struct invocation *invocation, const char *method,
                         struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, IMAGE "/publish");
    options_to_query(invocation, "zone", &path);
    return call_and_print(invocation, method, path.data, NULL, failure);
}

static int publish(struct invocation *invocation, struct failure *failure) {
    return set_published(invocation, "POST", failure);
}

static int roll_back(struct invocation *invocation, struct failure *failure) {
    return set_published(invocation, "DELETE", failure);
}

static int waive(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "POST", IMAGE "/waive", NULL, failure);
}

static int delete_image(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "DELETE", IMAGE, NULL, failure);
}

/* Shows the lines after the number `last`, and moves that on. */
static int show_log(struct client *client, const char *image, int64_t *last,
                    struct failure *failure) {
    for (size_t count = 1; count > 0;) {
        AUTO_FREE char *path = format_string("%s/log?after=%ld", image, *last);
        AUTO_JSON json_t *page = NULL;
        if (client_call(client, &(struct api_call){"GET", path}, &page, failure) < 0)
            return failure->error;
        const json_t *lines = json_object_get(page, "items");
        count = json_array_size(lines);
        for (size_t i = 0; i < count; i++) {
            fprintf(stderr, "%s\n", json_get_string(json_array_get(lines, i), "text") ?: "");
            *last = json_get_integer(json_array_get(lines, i), "number");
        }
    }
    return 0;
}

static int show_build_log(struct invocation *invocation, struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/images/");
    append_escaped(&path, invocation->arguments[0]);
    return show_log(&invocation->client, path.data, &(int64_t){0}, failure);
}

/* Gives the image as it has turned out. */
static int await_end(struct client *client, const char *path, json_t **image,
                     struct failure *failure) {
    for (int64_t last = 0; equal(json_get_string(*image, "state"), "importing");) {
        usleep(POLL_US);
        json_decref(*image);
        *image = NULL;
        if (client_call(client, &(struct api_call){"GET", path}, image, failure) < 0 ||
            show_log(client, path, &last, failure) < 0)
            return failure->error;
    }
    const json_t *findings = json_object_get(*image, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        AUTO_FREE char *finding = json_dumps(json_array_get(findings, i), JSON_ENSURE_ASCII);
        log_warning("%s", finding);
    }
    return equal(json_get_string(*image, "state"), "ready")
               ? 0
               : fail(failure, -EBADMSG, "the import has failed: %s",
                      json_get_string(*image, "error"));
}

/* It sends the archive or the folder, unless both are NULL. A folder's build that fails has been
 * shown, and is not kept; but one that only its findings hold back is. */
static int submit(struct invocation *invocation, const json_t *body, FILE *archive,
                  const char *folder, struct failure *failure) {
    struct client *client = &invocation->client;
    AUTO_JSON json_t *image = NULL;
    if (client_call(client, &(struct api_call){"POST", "/v1/images", .json = body}, &image,
                    failure) < 0)
        return failure->error;
    AUTO_FREE char *path = format_string("/v1/images/%s@%s", json_get_string(image, "name"),
                                         json_get_string(image, "version"));
    AUTO_FREE char *upload = format_string("%s/archive", path);
    int result = folder ? transfer_folder_up(client, upload, folder, (struct entry_filter){0},
                                             &(struct file_transfer){-1}, failure)
                 : archive
                     ? client_call(client, &(struct api_call){"PUT", upload, .upload = archive},
                                   NULL, failure)
                     : 0;
    result = result ?: await_end(client, path, &image, failure);
    if (result < 0 && folder && image && !json_get_string(image, "digest"))
        client_call(client, &(struct api_call){"DELETE", path}, NULL, &(struct failure){0});
    if (result == 0 && invocation->wants_json)
        print_json(image, true);
    else if (result == 0)
        printf("%s@%s %s\n", json_get_string(image, "name"), json_get_string(image, "version"),
               json_get_string(image, "digest"));
    return result;
}

/* Any other word is passed on, for the daemon to refuse. */
static json_t *switch_of(const struct invocation *invocation, const char *name) {
    const char *word = option_of(invocation, name);
    if (equal(word, "yes") || equal(word, "true"))
        return json_true();
    return equal(word, "no") || equal(word, "false") ? json_false() : json_string(word);
}

static json_t *import_from_options(const struct invocation *invocation, const char *name,
                                   const char *version) {
    return json_pack("{s:s, s:s, s:s*, s:s*, s:s*, s:s*, s:o*, s:o*}", "name", name, "version",
                     version, "tenant", option_of(invocation, "tenant"), "warm_up",
                     option_of(invocation, "warm-up"), "start", option_of(invocation, "start"),
                     "ready", option_of(invocation, "ready"), "pool", switch_of(invocation, "pool"),
                     "publish", switch_of(invocation, "publish"));
}

/* A file here is uploaded, so that the daemon need not be able to read it. */
static int import(struct invocation *invocation, struct failure *failure) {
    AUTO_FREE char *name = copy_string(invocation->arguments[0]);
    char *version = name;
    strsep(&version, "@");
    const char *source = invocation->arguments[1];
    const char *path = after_prefix(source, "oci-archive:") ?: after_prefix(source, "docker-archive:") ?: source;
    struct stat status;
    bool is_here = equal(path, "-") || (stat(path, &status) == 0 && !S_ISDIR(status.st_mode));
    AUTO_FCLOSE FILE *archive = is_here ? open_upload(path, failure) : NULL;
    if (is_here && !archive)
        return failure->error;
    if (!is_here && !strpbrk(path, ":@") && strstr(path, ".tar"))
        return fail(failure, -ENOENT, "there is no file %s", path);
    AUTO_JSON json_t *body = import_from_options(invocation, name, version ?: "1");
    json_object_update_new(body, json_pack("{s:s, s:s*, s:o*}", "source",
                                           is_here ? "upload" : source, "credentials",
                                           is_here ? NULL : getenv("MAYFLY_REGISTRY_LOGIN"),
                                           "insecure", switch_of(invocation, "insecure")));
    return submit(invocation, body, archive, NULL, failure);
}

static int build_recipe(struct invocation *invocation, struct failure *failure) {
    const char *path = invocation->arguments[0], *name;
    json_t *value;
    json_object_foreach (invocation->options, name, value)
        if (!equal(name, "json"))
            return fail(failure, -EINVAL,
                        "--%s goes with a Dockerfile's folder, and %s is no folder", name, path);
    /* Not /tmp, which is often in memory. */
    AUTO_FCLOSE FILE *root =
        fdopen(open(getenv("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "w+");
    if (!root)
        return fail(failure, -EIO, "cannot make a temporary file; TMPDIR says where");
    AUTO_JSON json_t *recipe = read_json_file(path, failure), *body = NULL;
    if (!recipe || recipe_follow(&invocation->client, recipe, path, root, &body, failure) < 0)
        return failure->error;
    return fseek(root, 0, SEEK_SET) < 0 ? fail_errno(failure, "cannot read the image back")
                                        : submit(invocation, body, root, NULL, failure);
}

/* By default it is named after its folder, and its version is the time. */
static json_t *import_from_tag(const struct invocation *invocation) {
    AUTO_FREE char *folder = realpath(invocation->arguments[0], NULL);
    AUTO_FREE char *name = copy_string(option_of(invocation, "tag")
                                           ?: folder ? basename(folder)
                                                     : "");
    char *version = name, now[32];
    strsep(&version, "@:");
    strftime(now, sizeof now, "%Y%m%d-%H%M%S", gmtime(&(time_t){time(NULL)}));
    return import_from_options(invocation, name, version ?: now);
}

static int build_dockerfile(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *body = import_from_tag(invocation),
                     *build = build_from_options(invocation, failure);
    if (!body || !build)
        return build ? fail(failure, -EINVAL, "the options must be UTF-8") : failure->error;
    json_object_update_new(body, json_pack("{s:s, s:O, s:s*}", "source", "dockerfile", "build",
                                           build, "credentials", getenv("MAYFLY_REGISTRY_LOGIN")));
    return submit(invocation, body, NULL, invocation->arguments[0], failure);
}

static int build(struct invocation *invocation, struct failure *failure) {
    struct stat status;
    return stat(invocation->arguments[0], &status) == 0 && S_ISDIR(status.st_mode)
               ? build_dockerfile(invocation, failure)
               : build_recipe(invocation, failure);
}

static const struct flag image_flags[] = {
    {"tenant", "TENANT", "The one tenant that may use it."},
    {"warm-up", "COMMAND", "To run before its base snapshot is taken."},
    {"start", "COMMAND", "A server to run in every session, from before its start."},
    {"ready", "COMMAND", "One that succeeds once that server is ready."},
    {"pool", "yes", "Keep a warm pool of it."},
    {"publish", "no", "Do not make it the current version yet."},
    {0},
};

static const struct flag import_flags[] = {
    {"insecure", "yes", "Reach the registry without TLS."},
    {0},
};

static const struct flag build_flags[] = {
    {"file", "FILE", "The Dockerfile, if it is not FOLDER/Dockerfile.", 'f'},
    {"tag", "NAME[@VERSION]", "By default, the folder's name and the time.", 't'},
    {"build-arg", "NAME=VALUE", "For an ARG; may be repeated."},
    {"target", "STAGE", "The stage to build, if not the last."},
    {"no-cache", NULL, "Run every step again."},
    {"allow", "HOST",
     "A host that the build may reach; may be repeated. By default, all that the tenant may."},
    {"size", "NAME", "Of the session that builds."},
    {"disk-gib", "NUMBER", "Of that session's disk."},
    {0},
};

static const struct flag zone_flags[] = {
    {"zone", "ZONE", "Only in that zone of a fleet."},
    {0},
};

const struct verb image_verbs[] = {
    {"image", "list", "", "List the images.", "mayfly image list", .run = list},
    {"image", "show", "IMAGE[@VERSION]", "Print its settings, and any findings.",
     "mayfly image show python", 1, 1, show},
    {"image",
     "build",
     "FOLDER|RECIPE",
     "Build a folder's Dockerfile, or follow a recipe, in a session, and make the result an image.",
     "mayfly image build -t app .\nmayfly image build recipe.json",
     1,
     1,
     build,
     {build_flags, image_flags}},
    {"image",
     "import",
     "NAME@VERSION SOURCE",
     "From an OCI or Docker archive, or a registry. MAYFLY_REGISTRY_LOGIN may have USER:PASSWORD.",
     "mayfly image import tools@1 registry.example.org/team/tools:1.4",
     2,
     2,
     import,
     {image_flags, import_flags}},
    {"image", "log", "IMAGE[@VERSION]", "Print what its build has printed.", "mayfly image log app",
     1, 1, show_build_log},
    {"image", "waive", "IMAGE@VERSION", "Approve one that the scan for secrets has held back.",
     "mayfly image waive tools@1", 1, 1, waive},
    {"image",
     "publish",
     "IMAGE@VERSION",
     "Make it the version that its name alone means.",
     "mayfly image publish tools@1",
     1,
     1,
     publish,
     {zone_flags}},
    {"image",
     "rollback",
     "IMAGE",
     "Withdraw its current version, for the one before.",
     "mayfly image rollback tools",
     1,
     1,
     roll_back,
     {zone_flags}},
    {"image", "delete", "IMAGE@VERSION", "Delete it. Sessions that use it go on.",
     "mayfly image delete tools@1", 1, 1, delete_image},
    {0},
};
