#include "lib/rpc.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/json.h"

int rpc_send(int socket, json_t *message, const struct message_fds *fds) {
    AUTO_BUFFER struct buffer text = {0};
    json_append(&text, message);
    json_decref(message);
    AUTO_CLOSE int file = memfd_create("message", MFD_CLOEXEC);
    struct message_fds all = fds ? *fds : (struct message_fds){0};
    all.fds[all.count++] = file;
    return file < 0 ? -errno
                    : write_all(file, text.data, text.size)
                          ?: message_send(socket, &text.size, sizeof text.size, &all);
}

int rpc_receive(int socket, json_t **ret_message, struct message_fds *ret_fds) {
    AUTO_FDS struct message_fds fds = {0};
    size_t size;
    struct stat status;
    int result = message_receive(socket, &size, sizeof size, &fds);
    if (result < 0 || fds.count == 0)
        return result ?: -EMFILE;
    AUTO_CLOSE int file = fds.fds[--fds.count];
    if (fstat(file, &status) < 0 || size != (size_t)status.st_size)
        return -EBADMSG;
    AUTO_FREE char *text = allocate(size + 1);
    json_t *message =
        read_all_at(file, text, size, 0) < 0 ? NULL : json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    if (!message)
        return -EBADMSG;
    *ret_message = message;
    if (ret_fds) {
        *ret_fds = fds;
        fds.count = 0;
    }
    return 0;
}
