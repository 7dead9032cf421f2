#include "core/sandbox/kvm/base_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/folder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/json.h"

#define BASE_CACHE_DIR "origins"
#define BASE_LINK "origin"
#define UNUSED_LIFETIME HOUR

static char *folder_of(const char *name) {
    return format_string(BASE_CACHE_DIR "/%s", name);
}

char *base_cache_draft(void) {
    char path[] = BASE_CACHE_DIR "/draft-XXXXXX";
    mkdir(BASE_CACHE_DIR, 0700);
    return mkdtemp(path) ? copy_string(path) : NULL;
}

/* If it is there already, the renaming fails. */
void base_cache_add(const char *name, const char *folder) {
    AUTO_FREE char *draft = base_cache_draft(), *kept = folder_of(name);
    bool is_good = draft != NULL;
    for (enum base_file file = BASE_MEMORY; is_good && file <= BASE_DISK; file++) {
        AUTO_FREE char *from = base_file_path(folder, file), *to = base_file_path(draft, file);
        is_good = link(from, to) == 0;
    }
    if (draft && (!is_good || rename(draft, kept) < 0))
        remove_tree(draft);
}

bool base_cache_touch(const char *name) {
    AUTO_FREE char *folder = folder_of(name);
    return utimensat(AT_FDCWD, folder, NULL, 0) == 0;
}

int base_cache_open(const char *name, enum base_file file) {
    AUTO_FREE char *folder = folder_of(name), *path = base_file_path(folder, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int base_cache_note_use(const char *name, const char *sandbox_id) {
    return symlink(name, folder_path(sandbox_id, BASE_LINK).text) < 0 ? -errno : 0;
}

struct digest_text base_id_of(const char *sandbox_id) {
    struct digest_text name = {0};
    (void)!readlink(folder_path(sandbox_id, BASE_LINK).text, name.text, sizeof name.text - 1);
    return name;
}

/* While its base is current, its files have a second link. */
static bool is_idle(const char *folder) {
    AUTO_FREE char *memory = base_file_path(folder, BASE_MEMORY);
    struct stat status, file;
    return stat(folder, &status) == 0 &&
           status.st_mtime * SECOND + UNUSED_LIFETIME < cautious_now() &&
           (stat(memory, &file) < 0 || file.st_nlink == 1);
}

void base_cache_collect(bool is_start) {
    AUTO_JSON json_t *used = json_object();
    AUTO_CLOSEDIR DIR *sandboxes = opendir(SANDBOXES), *cache = opendir(BASE_CACHE_DIR);
    if (!sandboxes || !cache)
        return;
    for (const struct dirent *entry; (entry = readdir(sandboxes));)
        json_object_set_new(used, base_id_of(entry->d_name).text, json_true());
    for (const struct dirent *entry; (entry = readdir(cache));) {
        AUTO_FREE char *folder = folder_of(entry->d_name);
        if (entry->d_name[0] != '.' && !json_object_get(used, entry->d_name) &&
            (is_start || is_idle(folder)))
            remove_tree(folder);
    }
}
