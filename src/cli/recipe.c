#include "cli/recipe.h"

#include <libgen.h>
#include <sys/stat.h>

#include "cli/exec_stream.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define BUILD_TIMEOUT_S 3600

/* Each takes the recipe's list of that name as its arguments. Node looks for packages in the
 * folders above its own, and so finds those in /. */
static const struct {
    const char *name, *script, *hosts;
} installers[] = {
    {"packages",
     "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes "
     "--no-install-recommends \"$@\""
     " && apt-get clean && rm -rf /var/lib/apt/lists/*",
     "deb.debian.org security.debian.org"},
    {"pip", "PIP_ROOT_USER_ACTION=ignore pip install --no-cache-dir \"$@\"",
     "pypi.org files.pythonhosted.org"},
    {"npm", "npm install --prefix / --cache /run/npm \"$@\"", "registry.npmjs.org"},
};

/* What a recipe may have. The first few pass to the new image, and the first of those from its
 * base. */
#define INHERITED_COUNT 5
#define PASSED_COUNT 10
static const struct {
    const char *name;
    json_type type;
} keys[] = {
    {"user", JSON_STRING},    {"cwd", JSON_STRING},          {"env", JSON_OBJECT},
    {"warm_up", JSON_STRING}, {"interpreters", JSON_OBJECT}, {"name", JSON_STRING},
    {"version", JSON_STRING}, {"tenant", JSON_STRING},       {"pool", JSON_TRUE},
    {"publish", JSON_TRUE},   {"from", JSON_STRING},         {"size", JSON_STRING},
    {"allow", JSON_ARRAY},    {"packages", JSON_ARRAY},      {"pip", JSON_ARRAY},
    {"npm", JSON_ARRAY},      {"copy", JSON_OBJECT},         {"run", JSON_ARRAY},
};

struct build {
    struct client *client;
    json_t *recipe;
    const char *folder;
    char *session; /* its path */
    json_int_t exit_code;
};

static const char *const expectations[] = {
    [JSON_STRING] = "a string, in quotes",
    [JSON_ARRAY] = "a list of strings, such as [\"...\"]",
    [JSON_OBJECT] = "an object of strings",
    [JSON_TRUE] = "true or false",
};

static bool has_type(const char *name, json_t *value, json_type type) {
    bool has_strings = true;
    const char *key;
    json_t *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        has_strings &= json_is_string(json_array_get(value, i));
    json_object_foreach (value, key, member)
        has_strings &= json_is_string(member) || equal(name, "interpreters");
    return has_strings && type == (json_is_boolean(value) ? JSON_TRUE : json_typeof(value));
}

static int fail_unknown(const char *name, struct failure *failure) {
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", keys[i].name);
    return fail(failure, -EINVAL, "the recipe's \"%.80s\" is unknown%s; a recipe may have %s", name,
                equal(name, "apt") ? ": Debian's packages go in \"packages\"" : "", known.data);
}

static int check(json_t *recipe, struct failure *failure) {
    const char *name;
    json_t *value;
    json_object_foreach (recipe, name, value) {
        size_t i = 0;
        while (i < ARRAY_SIZE(keys) && !equal(keys[i].name, name))
            i++;
        if (i == ARRAY_SIZE(keys))
            return fail_unknown(name, failure);
        if (!has_type(name, value, keys[i].type))
            return fail(failure, -EINVAL, "the recipe's \"%s\" must be %s", name,
                        equal(name, "interpreters") ? "an object" : expectations[keys[i].type]);
    }
    return json_object_get(recipe, "name") && json_object_get(recipe, "version") &&
                   json_object_get(recipe, "from")
               ? 0
               : fail(failure, -EINVAL, "a recipe needs a \"name\", a \"version\" and a \"from\"");
}

static int call_session(struct build *build, const char *route, struct api_call call,
                        struct failure *failure) {
    AUTO_FREE char *path = format_string("%s%s", build->session, route);
    call.path = path;
    return client_call(build->client, &call, NULL, failure);
}

static void on_event(void *userdata, const char *name, const json_t *data) {
    fputs(json_get_string(data, "text") ?: "", stderr);
    if (equal(name, "exit"))
        ((struct build *)userdata)->exit_code = json_get_integer(data, "exit_code");
}

/* Takes the exec. */
static int run_step(struct build *build, const char *title, json_t *given,
                    struct failure *failure) {
    AUTO_JSON json_t *exec = given;
    log_info("%s", title);
    json_object_set_new(exec, "timeout_s", json_integer(BUILD_TIMEOUT_S));
    build->exit_code = -1;
    int result = exec_stream_follow(
        build->client,
        &(struct exec_stream){build->session, exec, " timeout_s ", on_event, .userdata = build},
        failure);
    return result
               ?: build->exit_code == 0 ? 0
                                        : fail(failure, -EBADMSG, "%.300s: it has exited with %lld",
                                               title, build->exit_code);
}

static int copy_file(struct build *build, const char *target, const char *source,
                     struct failure *failure) {
    AUTO_FREE char *path =
        *source == '/' ? copy_string(source) : format_string("%s/%s", build->folder, source);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    struct stat status;
    if (!file || fstat(fileno(file), &status) < 0 || (errno = EISDIR, S_ISDIR(status.st_mode)))
        return fail_errno(failure, "\"copy\": cannot read %s", path);
    AUTO_BUFFER struct buffer route = {0};
    bool is_archive = *target && target[strlen(target) - 1] == '/';
    buffer_printf(&route, "/files?%s&path=",
                  is_archive                 ? "extract=true"
                  : status.st_mode & S_IXUSR ? "mode=755"
                                             : "mode=644");
    append_escaped(&route, target);
    return call_session(build, route.data, (struct api_call){"PUT", .upload = file}, failure);
}

static int take_steps(struct build *build, struct failure *failure) {
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(installers) && result == 0; i++) {
        AUTO_JSON json_t *argv = json_pack("[s, s, s, s]", "sh", "-c", installers[i].script, "-");
        json_t *wanted = json_object_get(build->recipe, installers[i].name);
        if (json_array_size(wanted) > 0 && json_array_extend(argv, wanted) == 0)
            result = run_step(build, installers[i].name, json_pack("{s:O}", "argv", argv), failure);
    }
    const char *target;
    json_t *source, *commands = json_object_get(build->recipe, "run");
    json_object_foreach (json_object_get(build->recipe, "copy"), target, source)
        result = result ?: copy_file(build, target, json_string_value(source) ?: "", failure);
    for (size_t i = 0; i < json_array_size(commands) && result == 0; i++)
        result = run_step(build, json_string_value(json_array_get(commands, i)) ?: "run",
                          json_pack("{s:O}", "command", json_array_get(commands, i)), failure);
    return result;
}

/* Unless the recipe says, the usual hosts of the installers that it uses. */
static json_t *hosts_for(const json_t *recipe) {
    json_t *hosts = json_incref(json_object_get(recipe, "allow")) ?: json_array();
    for (size_t i = 0; i < ARRAY_SIZE(installers) && !json_object_get(recipe, "allow"); i++) {
        AUTO_FREE char *list = copy_string(installers[i].hosts);
        for (char *rest = list;
             rest && json_array_size(json_object_get(recipe, installers[i].name)) > 0;)
            json_array_append_new(hosts, json_string(strsep(&rest, " ")));
    }
    return hosts;
}

static void save(void *root, const char *data, size_t size) {
    fwrite(data, 1, size, root);
}

static int describe_image(struct build *build, const char *base_name, json_t **ret_body,
                          struct failure *failure) {
    AUTO_FREE char *path = format_string("/v1/images/%s", base_name);
    AUTO_JSON json_t *base = NULL;
    if (client_call(build->client, &(struct api_call){"GET", path}, &base, failure) < 0)
        return failure->error;
    json_object_update_missing(json_object_get(build->recipe, "env"), json_object_get(base, "env"));
    json_t *body = *ret_body = json_pack("{s:s}", "source", "upload-root");
    for (size_t i = 0; i < PASSED_COUNT; i++)
        json_object_set(body, keys[i].name,
                        json_object_get(build->recipe, keys[i].name)
                            ?: i < INHERITED_COUNT ? json_object_get(base, keys[i].name)
                                                   : NULL);
    return 0;
}

int recipe_follow(struct client *client, json_t *recipe, const char *path, FILE *root,
                  json_t **ret_body, struct failure *failure) {
    if (check(recipe, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *session = NULL,
                     *wanted = json_pack(
                         "{s:O, s:O*, s:O*, s:O*, s:s, s:s, s:i, s:{s:o}}", "image",
                         json_object_get(recipe, "from"), "tenant",
                         json_object_get(recipe, "tenant"), "size", json_object_get(recipe, "size"),
                         "env", json_object_get(recipe, "env"), "user", "root", "cwd", "/",
                         "timeout_s", BUILD_TIMEOUT_S, "network", "allow", hosts_for(recipe));
    if (client_call(
            client,
            &(struct api_call){"POST", "/v1/sessions", .json = wanted, .negotiable = " timeout_s "},
            &session, failure) < 0)
        return failure->error;

    AUTO_FREE char *copy = copy_string(path),
                   *session_path = format_string("/v1/sessions/%s", json_get_string(session, "id"));
    struct build build = {client, recipe, dirname(copy), session_path};
    int result = describe_image(&build, json_get_string(session, "image"), ret_body, failure) ?: take_steps(&build, failure)
                     ?: call_session(&build, "/files?path=/", (struct api_call){"GET", .header = "Accept: application/x-tar", .receive = save, .userdata = root}, failure);
    struct failure unused;
    call_session(&build, "", (struct api_call){"DELETE"}, &unused);
    return result
               ?: fflush(root) != 0 || ferror(root)
                  ? fail_errno(failure, "cannot store the file system")
                  : 0;
}
