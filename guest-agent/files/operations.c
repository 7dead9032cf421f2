#include "guest-agent/files/operations.h"

#include <locale.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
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

static int run_transfer(const json_t *request, transfer *run, struct failure *failure) {
    struct account account;
    if (settings_account(request, &account, failure) < 0)
        return failure->error;
    if (account_become(&account) < 0)
        return fail_errno(failure, "cannot become %s", account.name);
    /* libarchive converts the names in an archive to the locale's encoding. */
    setlocale(LC_CTYPE, "C.UTF-8");
    return run(json_get_string(request, "path") ?: "", request, failure);
}

static void hand_over(struct connection *connection, const json_t *request, transfer *run) {
    struct failure failure = {0};
    pid_t child = fork();
    if (child < 0) {
        fail_errno(&failure, "cannot start a file transfer");
        connection_refuse(connection, &failure);
    } else if (child > 0) {
        connection->broken = true; /* closes the agent's copy, and says nothing */
    } else {
        channel_open(connection->watch.fd, connection->input);
        /* An error with no text means that the core has gone. */
        if (run_transfer(request, run, &failure) < 0 && failure.error)
            channel_refuse(&failure);
        _exit(EXIT_SUCCESS);
    }
}

void operation_read(struct connection *connection, json_t *request) {
    hand_over(connection, request, transfer_out);
}

void operation_write(struct connection *connection, json_t *request) {
    hand_over(connection, request, transfer_in);
}

void operation_remove(struct connection *connection, json_t *request) {
    hand_over(connection, request, remove_path);
}
