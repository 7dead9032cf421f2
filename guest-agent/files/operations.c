#include "guest-agent/files/operations.h"

#include <linux/capability.h>
#include <locale.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "guest-agent/files/channel.h"
#include "guest-agent/files/names.h"
#include "guest-agent/files/transfers.h"
#include "guest-agent/files/watcher.h"
#include "guest-agent/files/within_volume.h"
#include "guest-agent/freezing.h"
#include "guest-agent/set_uid.h"
#include "guest-agent/settings.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

static int remove_path(const char *path, const json_t *request, struct failure *failure) {
    AUTO_FREE char *culprit = NULL;
    freezing_hold_off();
    int result = remove(path) < 0 ? -errno : 0;
    if (result == -ENOTEMPTY && !json_get_bool(request, "recursive"))
        return fail(failure, result, "%.400s is not empty; add ?recursive=true", path);
    if (result == -ENOTEMPTY)
        result = remove_tree_or_name(path, &culprit);
    result = result == -ENOTDIR ? -ENOENT : result;
    if (result < 0 && !(result == -ENOENT && json_get_bool(request, "may_be_missing")))
        return fail_because(failure, result, "cannot remove %.400s", culprit ?: path);
    return channel_reply(json_pack("{s:s}", "type", "removed"));
}

static transfer *transfer_named(const char *name) {
    static const struct {
        const char *name;
        transfer *run;
    } transfers[] = {
        {"read", transfer_out},
        {"write", transfer_in},
        {"watch", transfer_changes},
        {"stat", transfer_entry},
        {"walk", transfer_entries},
        {"make_folder", transfer_new_folder},
        {"move", transfer_move},
        {"set_entry", transfer_attributes},
        {"changes", transfer_kept_changes},
    };
    for (size_t i = 0; i < ARRAY_SIZE(transfers); i++)
        if (equal(name, transfers[i].name))
            return transfers[i].run;
    return remove_path;
}

/* What it makes is the user's, even in root's folders. access() still answers for the user alone,
 * so it replaces only the files that the user could write. */
static int become_with_override(const struct account *account) {
    const uint32_t override = 1U << CAP_DAC_OVERRIDE;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{override, override}};
    return prctl(PR_SET_KEEPCAPS, 1) < 0 || account_become(account) < 0
               ? -1
               : (int)syscall(SYS_capset, &header, sets);
}

static int run_transfer(const json_t *given, struct failure *failure) {
    AUTO_JSON json_t *request = json_deep_copy(given);
    transfer *run = transfer_named(json_get_string(request, "op"));
    AUTO_FREE char *name = name_from_text(json_get_string(request, "path") ?: "");
    if (json_get_string(request, "root"))
        return volume_enter(name, request, failure) ?: run(name, request, failure);
    struct account account;
    if (settings_account(request, &account, failure) < 0)
        return failure->error;
    bool creates = run == transfer_in || run == transfer_new_folder || run == transfer_move;
    bool is_free = creates && json_get_bool(request, "creates_anywhere") && set_uid_is_allowed() &&
                   account.uid != 0;
    if ((is_free ? become_with_override : account_become)(&account) < 0)
        return fail_errno(failure, "cannot become %s", account.name);
    /* libarchive converts the names in an archive to the locale's encoding. */
    setlocale(LC_CTYPE, "C.UTF-8");
    AUTO_FREE char *path = settings_from_home(name, &account);
    AUTO_FREE char *to = settings_from_home(json_get_string(request, "to") ?: "", &account);
    json_object_set_new(request, "to", json_repaired_string(to));
    return run(path, request, failure);
}

void operation_file(struct connection *connection, json_t *request) {
    channel_serve(connection, request, run_transfer);
}
