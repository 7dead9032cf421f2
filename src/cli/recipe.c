#include "cli/recipe.h"

#include <libgen.h>

#include "cli/builder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/environment.h"
#include "lib/log.h"
#include "lib/text.h"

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
#define INHERITED_COUNT 7
#define PASSED_COUNT 12
static const struct {
    const char *name;
    json_type type;
} keys[] = {
    {"user", JSON_STRING},    {"cwd", JSON_STRING},          {"env", JSON_OBJECT},
    {"warm_up", JSON_STRING}, {"interpreters", JSON_OBJECT}, {"start", JSON_STRING},
    {"ready", JSON_STRING},   {"name", JSON_STRING},         {"version", JSON_STRING},
    {"tenant", JSON_STRING},  {"pool", JSON_TRUE},           {"publish", JSON_TRUE},
    {"from", JSON_STRING},    {"size", JSON_STRING},         {"allow", JSON_ARRAY},
    {"packages", JSON_ARRAY}, {"pip", JSON_ARRAY},           {"npm", JSON_ARRAY},
    {"copy", JSON_OBJECT},    {"run", JSON_ARRAY},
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

static int run_step(struct builder *builder, const char *title, json_t *exec,
                    struct failure *failure) {
    log_info("%s", title);
    return builder_run(builder, title, exec, failure);
}

static int copy_in(struct builder *builder, const char *folder, const char *target,
                   const char *source, struct failure *failure) {
    AUTO_FREE char *path =
        *source == '/' ? copy_string(source) : format_string("%s/%s", folder, source);
    bool is_archive = *target && target[strlen(target) - 1] == '/';
    return builder_upload(builder, path, target, is_archive, failure) < 0
               ? fail_within(failure, "\"copy\"")
               : 0;
}

static int take_steps(struct builder *builder, json_t *recipe, const char *folder,
                      struct failure *failure) {
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(installers) && result == 0; i++) {
        AUTO_JSON json_t *argv = json_pack("[s, s, s, s]", "sh", "-c", installers[i].script, "-");
        json_t *wanted = json_object_get(recipe, installers[i].name);
        if (json_array_size(wanted) > 0 && json_array_extend(argv, wanted) == 0)
            result =
                run_step(builder, installers[i].name, json_pack("{s:O}", "argv", argv), failure);
    }
    const char *target;
    json_t *source, *commands = json_object_get(recipe, "run");
    json_object_foreach (json_object_get(recipe, "copy"), target, source)
        result =
            result ?: copy_in(builder, folder, target, json_string_value(source) ?: "", failure);
    for (size_t i = 0; i < json_array_size(commands) && result == 0; i++)
        result = run_step(builder, json_string_value(json_array_get(commands, i)) ?: "run",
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

static int inherit(struct builder *builder, json_t *import, struct failure *failure) {
    AUTO_FREE char *path =
        format_string("/v1/images/%s", json_get_string(builder->session, "image"));
    AUTO_JSON json_t *base = NULL;
    if (client_call(builder->client, &(struct api_call){"GET", path}, &base, failure) < 0)
        return failure->error;
    environment_overlay(json_object_get(base, "env"), json_object_get(import, "env"));
    json_object_del(import, "env");
    for (size_t i = 0; i < INHERITED_COUNT; i++)
        if (!json_object_get(import, keys[i].name))
            json_object_set(import, keys[i].name, json_object_get(base, keys[i].name));
    return 0;
}

int recipe_follow(struct client *client, json_t *recipe, const char *path, FILE *root,
                  json_t **ret_body, struct failure *failure) {
    if (check(recipe, failure) < 0)
        return failure->error;
    json_t *import = *ret_body = json_pack("{s:s}", "source", "upload-root");
    for (size_t i = 0; i < PASSED_COUNT; i++)
        json_object_set(import, keys[i].name, json_object_get(recipe, keys[i].name));
    AUTO_JSON json_t *wanted = json_pack(
        "{s:O, s:O*, s:O*, s:O*, s:{s:o}}", "image", json_object_get(recipe, "from"), "tenant",
        json_object_get(recipe, "tenant"), "size", json_object_get(recipe, "size"), "env",
        json_object_get(recipe, "env"), "network", "allow", hosts_for(recipe));
    AUTO_FREE char *copy = copy_string(path);

    struct builder builder = {client};
    int result = import_check(client, import, failure);
    result = result ?: builder_open(&builder, wanted, failure);
    result = result ?: inherit(&builder, import, failure);
    result = result ?: take_steps(&builder, recipe, dirname(copy), failure);
    result = result ?: builder_download_root(&builder, root, failure);
    builder_close(&builder);
    return result;
}
