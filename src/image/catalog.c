#include "image/catalog.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#define REFERENCE_MAX 100

static struct image *images;
static size_t count;

static int read_manifest(struct image *image, const char *folder, struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/image.json", folder);
    json_error_t error;
    /* Never freed: the image points into it. */
    json_t *manifest = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!manifest)
        return fail(failure, -EINVAL, "%s: %s", path, error.text);
    if (json_get_integer(manifest, "format") != IMAGE_FORMAT_VERSION)
        return fail(failure, -EINVAL, "%s: this mayfly reads only image format %d", path,
                    IMAGE_FORMAT_VERSION);
    if (json_unpack_ex(manifest, &error, 0, "{s:s, s:s, s:s, s:o, s?s}", "digest", &image->digest,
                       "user", &image->user, "cwd", &image->cwd, "env", &image->env, "warm_up",
                       &image->warm_up) < 0)
        return fail(failure, -EINVAL, "%s: %s", path, error.text);
    return 0;
}

static int load(struct image *image, const char *directory, const char *reference,
                struct failure *failure) {
    AUTO_FREE char *folder = format_string("%s/%s", directory, reference);
    if (strlen(reference) > REFERENCE_MAX || !has_only(reference, LOWER_CASE_AND_DIGITS "-_.@"))
        return fail(failure, -EINVAL, "%s: name it NAME@VERSION, from a-z, 0-9 and \"-_.\"",
                    folder);

    size_t name_size = strcspn(reference, "@");
    image->reference = copy_string(reference);
    image->name = format_string("%.*s", (int)name_size, reference);
    image->version = image->reference + name_size + 1;

    AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(failure, "cannot open %s", folder);
    image->folder_device = status.st_dev;
    image->folder_inode = status.st_ino;
    image->has_tree = faccessat(fd, "root", F_OK, 0) == 0;

    status = (struct stat){0};
    image->fd = openat(fd, "root.squashfs", O_RDONLY | O_CLOEXEC);
    if (image->fd < 0 ? !image->has_tree : fstat(image->fd, &status) < 0)
        return fail_errno(failure, "cannot open %s/root.squashfs", folder);
    image->bytes = status.st_size;
    image->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000;
    return read_manifest(image, folder, failure);
}

static int is_image(const struct dirent *entry) {
    return entry->d_name[0] != '.' && strchr(entry->d_name, '@');
}

int images_load(const char *directory, struct failure *failure) {
    AUTO_FREE struct dirent **entries = NULL;
    int found = scandir(directory, &entries, is_image, versionsort);
    if (found < 0)
        return fail_errno(failure, "cannot read the images in %s", directory);

    images = allocate(found * sizeof *images);
    count = found;
    int result = 0;
    for (size_t i = 0; i < count; i++) {
        if (result == 0)
            result = load(&images[i], directory, entries[i]->d_name, failure);
        free(entries[i]);
    }
    return result;
}

const struct image *image_find(const char *reference) {
    for (size_t i = count; i-- > 0;)
        if (strcasecmp(reference, images[i].reference) == 0 ||
            strcasecmp(reference, images[i].name) == 0)
            return &images[i];
    return NULL;
}

const struct image *image_at(size_t index) {
    return index < count ? &images[index] : NULL;
}
