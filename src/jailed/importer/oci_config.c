#include "jailed/importer/oci_config.h"

#include <string.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

int adopt_oci_config(const char *text, json_t *answer, struct failure *failure) {
    AUTO_JSON json_t *image = json_loads(strchr(text, '{') ?: "", 0, NULL);
    if (!image)
        return fail(failure, -EINVAL, "its config is damaged, or is over 64 KiB");
    if (!equal(json_get_string(image, "os"), "linux") ||
        !equal(json_get_string(image, "architecture"), "amd64"))
        return fail(failure, -EINVAL, "it is for %.20s on %.20s, not for linux on amd64",
                    json_get_string(image, "os") ?: "?",
                    json_get_string(image, "architecture") ?: "?");

    const json_t *config = json_object_get(image, "config"),
                 *variables = json_object_get(config, "Env");
    const char *user = json_get_string(config, "User") ?: "",
               *cwd = json_get_string(config, "WorkingDir") ?: "";
    if (*user)
        json_object_set_new(answer, "user", json_string(user));
    if (*cwd)
        json_object_set_new(answer, "cwd", json_sprintf("%s%s", *cwd == '/' ? "" : "/", cwd));
    for (size_t i = 0; i < json_array_size(variables); i++) {
        AUTO_FREE char *name = copy_string(json_string_value(json_array_get(variables, i)) ?: "");
        char *value = name;
        if (*strsep(&value, "=") && value)
            json_object_set_new(json_object_get(answer, "env"), name, json_string(value));
    }
    return 0;
}
