#include "guest-agent/files/watcher.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "guest-agent/files/channel.h"
#include "lib/cleanup.h"
#include "lib/io.h"

/* In the abstract namespace, so that it goes with its process. */
static struct sockaddr_un address_of(const char *id) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "mayfly-watcher-%.64s", id);
    return address;
}

int watcher_listen(const char *id) {
    const struct sockaddr_un address = address_of(id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return bind(fd, (const void *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0
               ? -1
               : take_fd(&fd);
}

int watcher_accept(int listener, bool *ret_stops) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    char order = 0;
    *ret_stops = read(fd, &order, 1) == 1 && order;
    return fd;
}

int transfer_kept_changes(const char *unused, const json_t *request, struct failure *failure) {
    const struct sockaddr_un address = address_of(json_get_string(request, "watcher") ?: "");
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_FCLOSE FILE *lines = fdopen(fd, "r");
    if (!lines || connect(fd, (const void *)&address, sizeof address) < 0 ||
        write_all(fd, &(char){json_get_bool(request, "stops") ? 1 : 0}, 1) < 0)
        return fail(failure, -ENOENT, "there is no such watcher");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    int result = channel_reply(json_object());
    for (ssize_t size; result == 0 && (size = getline(&line, &capacity, lines)) > 0;)
        result = channel_send(line, size);
    return result ?: channel_end();
}
