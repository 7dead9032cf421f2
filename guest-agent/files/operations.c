#include "guest-agent/files/operations.h"

#include <locale.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "guest-agent/files/channel.h"
#include "guest-agent/files/transfers.h"
#include "guest-agent/settings.h"

static int remove_path(const char *path, const json_t *request, struct failure *failure) {
    int result = remove(path) < 0 ? -errno : 0;
    if (result == -ENOTEMPTY && !json_get_bool(request, "recursive"))
        return fail(failure, result, "%.400s is not empty; add ?recursive=true", path);
    if (result == -ENOTEMPTY)
        result = remove_tree(path);
    if (result < 0)
        return fail_because(failure, result == -ENOTDIR ? -ENOENT : result, "cannot remove %s",
                            path);
    return channel_reply(json_pack("{s:s}", "type", "removed"));
}

static int run_transfer(const json_t *request, struct failure *failure) {
    const char *name = json_get_string(request, "op");
    transfer *run = equal(name, "read")    ? transfer_out
                    : equal(name, "write") ? transfer_in
                    : equal(name, "watch") ? transfer_changes
                                           : remove_path;
    struct account account;
    if (settings_account(request, &account, failure) < 0)
        return failure->error;
    if (account_become(&account) < 0)
        return fail_errno(failure, "cannot become %s", account.name);
    /* libarchive converts the names in an archive to the locale's encoding. */
    setlocale(LC_CTYPE, "C.UTF-8");
    return run(json_get_string(request, "path") ?: "", request, failure);
}

void operation_file(struct connection *connection, json_t *request) {
    channel_serve(connection, request, run_transfer);
}
