#include "cli/dockerfile.h"

#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

#define DOCKERFILE_BYTES_MAX MIB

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

json_t *build_from_options(const struct invocation *invocation, struct failure *failure) {
    AUTO_FREE char *path = find_dockerfile(invocation, failure);
    AUTO_JSON json_t *arguments = path ? option_pairs(invocation, "build-arg", failure) : NULL;
    AUTO_BUFFER struct buffer text = {0};
    uint64_t disk_gib = 0;
    if (!arguments || option_number(invocation, "disk-gib", &disk_gib, failure) < 0)
        return NULL;
    int result = read_file(path, DOCKERFILE_BYTES_MAX, &text);
    if (result < 0) {
        fail_because(failure, result, "cannot read %s", path);
        return NULL;
    }
    json_t *build = json_pack(
        "{s:s%, s:O, s:s*, s:b, s:O*, s:s*, s:o*}", "dockerfile", text.data, text.size, "args",
        arguments, "target", option_of(invocation, "target"), "no_cache",
        option_of(invocation, "no-cache") != NULL, "allow",
        json_object_get(invocation->options, "allow"), "size", option_of(invocation, "size"),
        "disk_bytes", disk_gib ? json_integer((json_int_t)(MIN(disk_gib, MIB) * GIB)) : NULL);
    if (!build)
        fail(failure, -EINVAL, "%s must be text, in UTF-8", path);
    return build;
}
