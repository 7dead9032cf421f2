/* Each operation's process exits after one archive, so not all is freed. */
#include "guest-agent/files/workspace.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "guest-agent/files/archives.h"
#include "guest-agent/files/channel.h"
#include "guest-agent/files/transfers.h"
#include "guest-agent/identity.h"
#include "guest-agent/platform.h"
#include "lib/allocate.h"
#include "lib/change_archive.h"
#include "lib/changes.h"
#include "lib/cleanup.h"
#include "lib/text.h"

static bool has_software;

/* What belongs to the machine, and uploads that are not yet whole. */
static bool is_left_out(const char *path) {
    return identity_owns(path) || equal(path, "etc/resolv.conf") || strstr(path, DRAFT_PREFIX);
}

/* One of the agent's own descriptors, which this process has closed. */
static int reopen(int fd) {
    AUTO_FREE char *path = format_string("/proc/1/fd/%d", fd);
    return open(path, O_PATH | O_CLOEXEC);
}

static FILE *obtain_list(struct failure *failure) {
    const struct overlay *root = platform->overlay;
    int list = memfd_create("changes", MFD_CLOEXEC),
        result = list < 0 ? -errno : channel_receive_into(list);
    if (result < 0)
        fail_because(failure, result, "cannot keep the list of changes");
    else if (root)
        result = changes_list(
            &(struct overlay){reopen(root->lower), reopen(root->upper), reopen(root->merged)}, 1,
            list, failure);
    return result < 0 || lseek(list, 0, SEEK_SET) < 0 ? NULL : fdopen(list, "r");
}

static int pack(const json_t *request, struct failure *failure) {
    struct archive *tar = change_archive_new();
    archive_open_channel(tar);
    AUTO_FCLOSE FILE *list = obtain_list(failure);
    return list ? change_archive_pack(tar, list, is_left_out, failure) ?: channel_end() : -EIO;
}

static la_ssize_t receive_piece(struct archive *archive, void *unused, const void **ret_data) {
    ssize_t size = channel_receive(ret_data);
    return size < 0 ? ARCHIVE_FATAL : size;
}

/* An interpreter that has loaded the image's own release of it would mix the two. */
static void note_software(const char *path) {
    has_software |=
        after_prefix(path, "usr/") || strstr(path, "/site-packages/") || strstr(path, "/R/");
}

static int unpack(const json_t *request, struct failure *failure) {
    struct archive *reader = archive_read_new();
    archive_read_support_format_tar(reader);
    if (archive_read_open(reader, NULL, NULL, receive_piece, NULL) < ARCHIVE_WARN)
        return fail_archive(failure, reader, "the archive is damaged");
    if (change_archive_unpack(reader, note_software, failure) < 0)
        return failure->error;
    for (const void *padding; channel_receive(&padding) > 0;) {
    }
    return channel_reply(json_pack("{s:b}", "has_software", has_software));
}

static int serve(const json_t *request, struct failure *failure) {
    if (chdir("/") < 0)
        return fail_errno(failure, "cannot enter the root");
    return (equal(json_get_string(request, "op"), "pack") ? pack : unpack)(request, failure);
}

void operation_workspace(struct connection *connection, json_t *request) {
    channel_serve(connection, request, serve);
}
