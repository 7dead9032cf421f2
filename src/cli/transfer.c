#include "cli/transfer.h"

#include <fcntl.h>

#include "cli/table.h"
#include "lib/clock.h"
#include "lib/io.h"

#define BREAKS_MAX 3
#define PROGRESS_PERIOD (200 * MILLISECOND)

static void show_progress(struct file_transfer *transfer, bool is_last) {
    if (!transfer->shown_as || (!is_last && monotonic_now() < transfer->shown_at + PROGRESS_PERIOD))
        return;
    transfer->shown_at = monotonic_now();
    fprintf(stderr, "\r%s  %s", transfer->shown_as, format_size(transfer->moved).text);
    if (transfer->expected)
        fprintf(stderr, " of %s, %.0f%%", format_size(transfer->expected).text,
                100.0 * (double)transfer->moved / (double)transfer->expected);
    fputs(is_last ? "    \n" : "    ", stderr);
}

static bool goes_on(void *userdata) {
    struct file_transfer *transfer = userdata;
    show_progress(transfer, false);
    return transfer->failure.error == 0;
}

static ssize_t give(void *userdata, char *room, size_t capacity) {
    struct file_transfer *transfer = userdata;
    ssize_t size = transfer->packer
                       ? packer_read(transfer->packer, room, capacity, &transfer->failure)
                       : TEMP_FAILURE_RETRY(read(transfer->fd, room, capacity));
    if (size < 0 && !transfer->packer)
        fail_errno(&transfer->failure, "cannot read the file");
    transfer->moved += MAX(size, 0);
    return size;
}

static void take(void *userdata, const char *data, size_t size) {
    struct file_transfer *transfer = userdata;
    transfer->moved += size;
    int result = transfer->most && transfer->moved > transfer->most
                     ? -EFBIG
                     : write_all(transfer->fd, data, size);
    if (result < 0)
        fail_because(&transfer->failure, result, "cannot write the file");
}

static bool rewind_to(struct file_transfer *transfer, off_t start) {
    transfer->moved = 0;
    return transfer->packer ? packer_rewind(transfer->packer, &transfer->failure) == 0
                            : !(fcntl(transfer->fd, F_GETFL) & O_APPEND) &&
                                  lseek(transfer->fd, start, SEEK_SET) == start;
}

static int carry(struct client *client, struct api_call call, struct file_transfer *transfer,
                 struct failure *failure) {
    call.goes_on = goes_on;
    call.userdata = transfer;
    off_t start = transfer->packer ? 0 : lseek(transfer->fd, 0, SEEK_CUR);
    int result;
    for (unsigned tries = 1; (result = client_call(client, &call, NULL, failure)) < 0; tries++) {
        /* A download that a pause or a restart cuts can only break. */
        bool has_broken = result == -ECONNABORTED && call.receive && client->status == 200;
        if (transfer->failure.error || start < 0 ||
            !(has_broken ? tries < BREAKS_MAX : client_may_repeat(client, tries)) ||
            !rewind_to(transfer, start) || (has_broken && ftruncate(transfer->fd, start) < 0))
            break;
    }
    show_progress(transfer, true);
    if (transfer->failure.error)
        *failure = transfer->failure;
    return transfer->failure.error ?: result;
}

int transfer_up(struct client *client, const char *path, struct file_transfer *transfer,
                struct failure *failure) {
    return carry(client, (struct api_call){"PUT", path, .send = give}, transfer, failure);
}

int transfer_folder_up(struct client *client, const char *path, const char *folder,
                       struct entry_filter filter, struct file_transfer *transfer,
                       struct failure *failure) {
    struct packer packer;
    transfer->packer = &packer;
    int result = packer_open(&packer, folder, filter, failure)
                     ?: transfer_up(client, path, transfer, failure);
    transfer->packer = NULL;
    packer_close(&packer);
    return result;
}

int transfer_down(struct client *client, const char *path, const char *header,
                  struct file_transfer *transfer, struct failure *failure) {
    return carry(client, (struct api_call){"GET", path, header, .receive = take}, transfer,
                 failure);
}
