#include "core/sandbox/image.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/packed_root.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

static struct image **images;
static size_t count;

struct image *image_add(const char *reference, uint64_t id) {
    struct image *image = NEW(struct image);
    size_t name_size = strcspn(reference, "@"), place = count;
    *image = (struct image){copy_string(reference),
                            format_string("%.*s", (int)name_size, reference), .id = id, .fd = -1};
    image->version = image->reference + name_size + 1;

    images = reallocate(images, ++count * sizeof(struct image *));
    for (; place > 0 && strverscmp(images[place - 1]->reference, reference) > 0; place--)
        images[place] = images[place - 1];
    return images[place] = image;
}

void image_remove(struct image *image) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (images[i] != image)
            images[kept++] = images[i];
    count = kept;
    image->is_ready = false;
}

void image_close(struct image *image) {
    AUTO_JSON json_t *rest = json_pack("{s:s, s:s, s:{}}", "user", "", "cwd", "/", "env");
    json_copy_members(rest, image->manifest, "digest tenant tenant_number");
    image_adopt(image, rest, NULL, NULL);
    close_fd(&image->fd);
}

void image_discard(struct image *image) {
    image_remove(image);
    close_fd(&image->fd);
    json_decref(image->manifest);
    free(image->reference);
    free(image->name);
    free(image);
}

/* An importer has written an artifact, so a link or a pipe in it must not lead anywhere. */
static int open_files(struct image *image, const char *folder, struct failure *failure) {
    AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(failure, "cannot open %s", folder);
    image->folder_device = status.st_dev;
    image->folder_inode = status.st_ino;
    /* Once the core has dropped root, a link to a tree may lead where only the launcher can go. */
    image->has_tree = faccessat(fd, "root", F_OK, 0) == 0 || errno == EACCES;

    status = (struct stat){0};
    close_fd(&image->fd);
    image->fd = packed_root_open(fd, image->id ? O_NOFOLLOW : 0, &image->is_erofs);
    if (image->fd < 0 ? !image->has_tree : fstat(image->fd, &status) < 0)
        return fail_errno(failure, "cannot open root.erofs or root.squashfs in %s", folder);
    image->bytes = status.st_size;
    image->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000;
    return 0;
}

int image_adopt(struct image *image, json_t *manifest, const char *folder,
                struct failure *failure) {
    json_decref(image->manifest);
    image->manifest = json_incref(manifest);
    image->digest = json_get_string(manifest, "digest");
    image->user = json_get_string(manifest, "user");
    image->cwd = json_get_string(manifest, "cwd");
    image->warm_up = json_get_string(manifest, "warm_up");
    image->start = json_get_string(manifest, "start");
    image->ready = json_get_string(manifest, "ready");
    image->env = json_object_get(manifest, "env");
    image->interpreters = json_object_get(manifest, "interpreters");
    if (!folder)
        return 0;
    if (json_get_integer(manifest, "format") != IMAGE_FORMAT_VERSION)
        return fail(failure, -EINVAL, "%s: this mayfly reads only image format %d", folder,
                    IMAGE_FORMAT_VERSION);
    if (!image->digest || !image->user || !image->cwd || !json_is_object(image->env))
        return fail(failure, -EINVAL, "%s: its manifest needs a digest, a user, a cwd and an env",
                    folder);
    image->is_ready = open_files(image, folder, failure) == 0;
    return image->is_ready ? 0 : failure->error;
}

static int load(const char *directory, const char *reference, struct failure *failure) {
    AUTO_FREE char *folder = format_string("%s/%s", directory, reference),
                   *path = format_string("%s/image.json", folder);
    if (strlen(reference) > IMAGE_REFERENCE_MAX || !has_only(reference, IMAGE_NAME_CHARS "@"))
        return fail(failure, -EINVAL, "%s: name it NAME@VERSION, from a-z, 0-9 and \"-_.\"",
                    folder);
    json_error_t error;
    AUTO_JSON json_t *manifest = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!manifest)
        return fail(failure, -EINVAL, "%s: %s", path, error.text);
    struct image *image = image_add(reference, 0);
    if (image_adopt(image, manifest, folder, failure) == 0)
        return 0;
    image_discard(image);
    return failure->error;
}

int images_load(const char *directory, struct failure *failure) {
    AUTO_CLOSEDIR DIR *folder = opendir(directory);
    if (!folder)
        return fail_errno(failure, "cannot read the images in %s", directory);
    int result = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && strchr(entry->d_name, '@') && !image_named(entry->d_name))
            result = load(directory, entry->d_name, failure) ?: result;
    return result;
}

struct image *image_named(const char *reference) {
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(reference, images[i]->reference) == 0)
            return images[i];
    return NULL;
}

const struct image *image_choose(const char *reference,
                                 bool (*has)(const void *owner, const struct image *image),
                                 const void *owner) {
    const struct image *found = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct image *image = images[i];
        bool is_meant =
            strcasecmp(reference, image->reference) == 0 ||
            (strcasecmp(reference, image->name) == 0 && image->rank >= (found ? found->rank : 0));
        found = is_meant && image->is_ready && has(owner, image) ? image : found;
    }
    return found;
}

static int64_t owner_of(const struct image *image) {
    return json_get_integer(image->manifest, "tenant_number");
}

bool image_name_is_shared(const struct image *image) {
    for (size_t i = 0; i < count; i++)
        if (equal(images[i]->name, image->name) && owner_of(images[i]) != owner_of(image))
            return true;
    return false;
}

/* Whoever has `other` is sure to have these too. */
static bool is_visible_with(const void *other, const struct image *image) {
    return owner_of(image) == owner_of(other) || (!owner_of(image) && !image->id);
}

const struct image *image_find(const char *reference) {
    for (size_t i = count; i-- > 0;)
        if (!images[i]->id && (strcasecmp(reference, images[i]->reference) == 0 ||
                               strcasecmp(reference, images[i]->name) == 0))
            return image_choose(reference, is_visible_with, images[i]) ?: images[i];
    return NULL;
}

bool image_is_current(const struct image *image) {
    return image_choose(image->name, is_visible_with, image) == image;
}

struct image *image_at(size_t index) {
    return index < count ? images[index] : NULL;
}
