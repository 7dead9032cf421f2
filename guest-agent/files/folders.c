/* The operations on names, which move no contents. The process is about to exit, and frees little.
 */
#include <sys/stat.h>

#include "guest-agent/files/channel.h"
#include "guest-agent/files/entry.h"
#include "guest-agent/files/names.h"
#include "guest-agent/files/transfers.h"
#include "guest-agent/freezing.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

static int fail_to_find(struct failure *failure, const char *path) {
    return fail_because(failure, errno == ENOTDIR ? -ENOENT : -errno, "cannot find %s", path);
}

int transfer_entry(const char *path, const json_t *request, struct failure *failure) {
    json_t *entry = entry_describe(path);
    return entry ? channel_reply(json_pack("{s:o}", "entry", entry)) : fail_to_find(failure, path);
}

/* What cannot be read is left out. A path's length bounds the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static int walk(const char *folder, int64_t depth) {
    AUTO_FREE struct dirent **names = NULL;
    int count = scandir(folder, &names, NULL, alphasort), result = 0;
    for (int i = 0; i < count && result == 0; i++) {
        AUTO_FREE struct dirent *name = names[i];
        AUTO_FREE char *path = format_string("%s/%s", folder, name->d_name);
        AUTO_JSON json_t *entry =
            equal(name->d_name, ".") || equal(name->d_name, "..") ? NULL : entry_describe(path);
        if (!entry)
            continue;
        AUTO_FREE char *text = json_to_string(entry);
        result = channel_send(text, strlen(text));
        if (result == 0 && depth > 1 && S_ISDIR(json_get_integer(entry, "mode")))
            result = walk(path, depth - 1);
    }
    return result;
}

int transfer_entries(const char *path, const json_t *request, struct failure *failure) {
    if (access(path, F_OK) < 0)
        return fail_to_find(failure, path);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    if (!folder)
        return fail_errno(failure, "cannot list %s", path);
    return channel_reply(json_object())
               ?: walk(path, json_get_integer(request, "depth")) ?: channel_end();
}

int transfer_new_folder(const char *path, const json_t *request, struct failure *failure) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return channel_reply(json_pack("{s:b}", "existed", true));
    AUTO_FREE char *within = format_string("%s/.", path);
    int result = access(path, F_OK) == 0 ? -EEXIST : make_parents(within);
    return result < 0 ? fail_because(failure, result, "cannot make %s", path)
                      : transfer_entry(path, request, failure);
}

int transfer_move(const char *path, const json_t *request, struct failure *failure) {
    AUTO_FREE char *to = name_from_text(json_get_string(request, "to") ?: "");
    struct stat status;
    if (lstat(path, &status) < 0)
        return fail_to_find(failure, path);
    freezing_hold_off();
    int result = make_parents(to) ?: rename(path, to) < 0 ? -errno : 0;
    return result < 0 ? fail_because(failure, result, "cannot move %.200s to %.200s", path, to)
                      : transfer_entry(to, request, failure);
}
