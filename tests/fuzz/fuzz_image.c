/* An image's tar and a volume, as the importer takes them; and an image's config and manifest. */
#include <dirent.h>
#include <locale.h>
#include <sys/stat.h>

#include "core/sandbox/image.h"
#include "jailed/importer/image.h"
#include "jailed/importer/oci_config.h"
#include "jailed/importer/trees.h"
#include "jailed/importer/volume.h"
#include "lib/io.h"
#include "lib/program.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"
#include "support.h"

#define BYTES_MAX (256 * KIB)

static struct image *image;

/* The host's tools are not ours to fuzz. */
WRAP(run_tool);
int __wrap_run_tool(const char *package, const char *const *argv, struct buffer *output,
                    struct failure *failure) {
    if (output)
        buffer_printf(output, "%064d", 0);
    else
        close(make_file(equal(package, "erofs-utils") ? EROFS_ROOT : SQUASHFS_ROOT, "", 0));
    return 0;
}

WRAP(program_start);
pid_t __wrap_program_start(const char *const *argv, int fd, int as_fd) {
    return -ENOENT;
}

void fuzz_prepare(void) {
    json_setup();
    setlocale(LC_CTYPE, "C.UTF-8");
    image = image_add("fuzzed@1", 1);
}

static size_t count_entries(const char *path) {
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    size_t count = 0;
    while (readdir(folder))
        count++;
    return count - 2;
}

static json_t *read_settings(struct input line) {
    AUTO_FREE char *text = strndup(line.data, line.size);
    struct failure failure;
    json_t *settings = json_loads(text, 0, NULL) ?: json_object();
    if (!json_is_object(json_object_get(settings, "env")))
        json_object_set_new(settings, "env", json_object());
    if (json_is_object(settings))
        adopt_oci_config(text, settings, &failure);
    return settings;
}

/* A line of JSON comes first, which is both a manifest and an OCI config. */
void fuzz(struct input *input) {
    char kind = (char)take_number(input, 1);
    const char *end = memchr(input->data, '\n', input->size);
    struct input line = take_bytes(input, end ? end + 1 - input->data : 0);
    AUTO_JSON json_t *settings = read_settings(line), *answer = json_object();
    AUTO_JSON json_t *order = json_pack(
        "{s:s, s:i, s:b, s:{s:s, s:s}}", "form", "root", "bytes_max", (int)BYTES_MAX, "wants_tree",
        kind == 'T', "settings", "user", json_get_string(settings, "user") ?: "root", "cwd",
        json_get_string(settings, "cwd") ?: "/workspace");
    json_object_set(json_object_get(order, "settings"), "env", json_object_get(settings, "env"));
    AUTO_CLOSE int file = make_file("input", input->data, input->size);
    struct failure failure;

    CHECK(mkdir("artifact", 0700) == 0 && chdir("artifact") == 0);
    if ((kind == 'I' ? import_image : import_volume)(order, file, answer, &failure) == 0)
        image_adopt(image, settings, ".", &failure);
    CHECK(chdir(SCRATCH) == 0 && remove_tree("artifact") == 0);
    CHECK(count_entries(SCRATCH) == 1);
}
