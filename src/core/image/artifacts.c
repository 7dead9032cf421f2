#include "core/image/artifacts.h"

#include <fcntl.h>

#include "core/sandbox/packed_root.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"

/* So that any JSON library keeps an id whole. */
#define ID_BITS 52

struct artifact {
    struct link link;
    uint64_t id, holds;
    struct image *image;
    char *tenant; /* and the bytes, of a volume's version */
    int64_t bytes;
};

static struct link artifacts = LIST_INITIALIZER(artifacts);

struct artifact_path artifact_path(uint64_t id) {
    struct artifact_path path;
    snprintf(path.text, sizeof path.text, ARTIFACTS_DIR "/%lu", id);
    return path;
}

bool artifact_has_file(uint64_t id, const char *name) {
    AUTO_FREE char *path = format_string("%s/%s", artifact_path(id).text, name);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int artifact_open_file(uint64_t id, const char *name, int flags) {
    AUTO_FREE char *path = format_string("%s/%s", artifact_path(id).text, name);
    return open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

int artifact_open_packed_root(uint64_t id, bool *ret_is_erofs) {
    AUTO_CLOSE int folder = open(artifact_path(id).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *ret_is_erofs = false;
    return folder < 0 ? -1 : packed_root_open(folder, O_NOFOLLOW, ret_is_erofs);
}

struct artifact_name artifact_name(uint64_t id) {
    struct artifact_name name;
    snprintf(name.text, sizeof name.text, "%lu", id);
    return name;
}

json_t *artifacts_held(void) {
    json_t *names = json_object();
    LIST_FOR_EACH (struct artifact, artifact, &artifacts, link)
        json_object_set_new(names, artifact_name(artifact->id).text, json_integer(0));
    return names;
}

static struct artifact *find(uint64_t id) {
    LIST_FOR_EACH (struct artifact, artifact, &artifacts, link)
        if (artifact->id == id)
            return artifact;
    return NULL;
}

uint64_t artifact_new(void) {
    uint64_t id;
    random_bytes(&id, sizeof id);
    id = id >> (64 - ID_BITS) | 1;
    artifact_hold(id);
    return id;
}

void artifact_hold(uint64_t id) {
    struct artifact *artifact = id ? find(id) : NULL;
    if (id && !artifact) {
        artifact = NEW(struct artifact);
        artifact->id = id;
        list_append(&artifacts, &artifact->link);
    }
    if (artifact)
        artifact->holds++;
}

bool artifact_is_in_use(uint64_t id) {
    const struct artifact *artifact = find(id);
    return artifact && artifact->holds > 1;
}

/* What is left is swept at the next start. */
void artifact_remove_files(uint64_t id) {
    launcher_ask(&(struct launcher_request){LAUNCHER_REMOVE_ARTIFACT, .artifact = id}, -1, NULL,
                 NULL);
}

void artifact_release(uint64_t id) {
    struct artifact *artifact = id ? find(id) : NULL;
    if (!artifact || --artifact->holds > 0)
        return;
    if (artifact->image)
        image_close(artifact->image);
    artifact_remove_files(id);
    list_remove(&artifact->link);
    free(artifact->tenant);
    free(artifact);
}

void artifact_release_image(struct image *image) {
    find(image->id)->image = image;
    artifact_release(image->id);
}

static void for_each_of(const json_t *settings, void (*visit)(uint64_t id)) {
    const json_t *volumes = json_object_get(settings, "volumes");
    visit(json_get_integer(settings, "image_id"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        visit(json_get_integer(json_array_get(volumes, i), "id"));
}

void artifacts_hold_for(const json_t *settings) {
    const json_t *volumes = json_object_get(settings, "volumes");
    for_each_of(settings, artifact_hold);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        struct artifact *artifact = find(json_get_integer(volume, "id"));
        if (artifact && !artifact->tenant && json_get_string(settings, "tenant")) {
            artifact->tenant = copy_string(json_get_string(settings, "tenant"));
            artifact->bytes = json_get_integer(volume, "bytes");
        }
    }
}

json_t *artifacts_mounted_by(const char *tenant) {
    json_t *sizes = json_object();
    LIST_FOR_EACH (struct artifact, artifact, &artifacts, link)
        if (equal(artifact->tenant, tenant))
            json_object_set_new(sizes, artifact_name(artifact->id).text,
                                json_integer(artifact->bytes));
    return sizes;
}

void artifacts_release_for(const json_t *settings) {
    for_each_of(settings, artifact_release);
}

void artifacts_sweep(void) {
    AUTO_CLOSEDIR DIR *folder = opendir(ARTIFACTS_DIR);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        uint64_t id = strtoull(entry->d_name, NULL, 10);
        if (id && !find(id))
            artifact_remove_files(id);
    }
}
