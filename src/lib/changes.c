#include "lib/changes.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/macros.h"
#include "lib/text.h"

#define OUTPUT_PIECE (64 * KIB)

struct walk {
    char path[PATH_MAX];
    int output;
    struct buffer records;
    struct failure *failure;
};

static int record(struct walk *walk, char mark, const char *text) {
    buffer_printf(&walk->records, "%c%s%c", mark, text, 0);
    if (walk->records.size < OUTPUT_PIECE && mark != CHANGES_END && mark != CHANGES_FAILED)
        return 0;
    int result = write_all(walk->output, walk->records.data, walk->records.size);
    buffer_consume(&walk->records, walk->records.size);
    return result < 0 ? fail_because(walk->failure, result, "cannot write the list of changes") : 0;
}

static int open_folder(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool look(int folder, const char *name, struct stat *status) {
    return fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Within a renamed folder, what the upper layer lacks comes from elsewhere in the image. The
 * overlay keeps the low bits of an inode's number. */
static bool is_untouched(const struct overlay *at, const char *name, const struct stat *now) {
    struct stat upper, lower;
    return !look(at->upper, name, &upper) && look(at->lower, name, &lower) &&
           (uint32_t)lower.st_ino == (uint32_t)now->st_ino && lower.st_mode == now->st_mode &&
           lower.st_mtime == now->st_mtime;
}

static bool is_left_out(const char *name, size_t depth) {
    static const char *const mounted[] = {"dev", "proc", "run", "sys"};
    for (size_t i = 0; depth == 0 && i < ARRAY_SIZE(mounted); i++)
        if (equal(name, mounted[i]))
            return true;
    return equal(name, ".") || equal(name, "..");
}

static int extend_path(struct walk *walk, size_t size, const char *name) {
    size_t room = sizeof walk->path - size;
    return (size_t)snprintf(walk->path + size, room, "%s%s", size ? "/" : "", name) < room
               ? 0
               : fail(walk->failure, -ENAMETOOLONG, "a path under /%.200s is longer than %d bytes",
                      walk->path, PATH_MAX - 1);
}

static int list_deletions(struct walk *walk, const struct overlay *at, size_t size) {
    AUTO_CLOSEDIR DIR *lower = at->lower < 0 ? NULL : fdopendir(open_folder(at->lower, "."));
    for (const struct dirent *entry; lower && (entry = readdir(lower));) {
        struct stat status;
        if (!is_left_out(entry->d_name, size) && !look(at->merged, entry->d_name, &status) &&
            errno == ENOENT &&
            (extend_path(walk, size, entry->d_name) < 0 ||
             record(walk, CHANGE_GONE, walk->path) < 0))
            return walk->failure->error;
    }
    return 0;
}

/* PATH_MAX bounds the depth. What vanishes meanwhile is passed over. */
// NOLINTNEXTLINE(misc-no-recursion)
static int list_folder(struct walk *walk, const struct overlay *at, size_t size) {
    AUTO_CLOSEDIR DIR *merged = fdopendir(open_folder(at->merged, "."));
    if (!merged)
        return fail_errno(walk->failure, "cannot read /%.400s", walk->path);
    if (list_deletions(walk, at, size) < 0)
        return walk->failure->error;
    for (const struct dirent *entry; (entry = readdir(merged));) {
        const char *name = entry->d_name;
        struct stat status;
        if (is_left_out(name, size) || !look(at->merged, name, &status) ||
            is_untouched(at, name, &status))
            continue;
        if (extend_path(walk, size, name) < 0 || record(walk, CHANGE_PRESENT, walk->path) < 0)
            return walk->failure->error;
        if (!S_ISDIR(status.st_mode))
            continue;
        AUTO_CLOSE int lower = open_folder(at->lower, name), upper = open_folder(at->upper, name),
                       inner = open_folder(at->merged, name);
        if (inner < 0 && errno != ENOENT && errno != ENOTDIR)
            return fail_errno(walk->failure, "cannot read /%.400s", walk->path);
        if (inner >= 0 &&
            list_folder(walk, &(struct overlay){lower, upper, inner}, strlen(walk->path)) < 0)
            return walk->failure->error;
    }
    return 0;
}

static int list_overlay(struct walk *walk, const struct overlay *overlay) {
    if (overlay->lower < 0 || overlay->upper < 0)
        return fail(walk->failure, -EIO, "cannot open the root's layers");
    if (overlay->place &&
        (extend_path(walk, 0, overlay->place) < 0 || record(walk, CHANGE_PRESENT, walk->path) < 0))
        return walk->failure->error;
    return list_folder(walk, overlay, strlen(overlay->place ?: ""));
}

int changes_list(const struct overlay *overlays, size_t count, int output,
                 struct failure *failure) {
    struct walk walk = {.output = output, .failure = failure};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = list_overlay(&walk, &overlays[i]);
    int ending =
        record(&walk, result < 0 ? CHANGES_FAILED : CHANGES_END, result < 0 ? failure->text : "");
    buffer_free(&walk.records);
    return result ?: ending;
}
