#include "services/steer/haproxy.h"

#include <stdarg.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define PATIENCE_S 2

char *haproxy_ask(const char *socket_path, struct failure *failure, const char *format, ...) {
    AUTO_FREE char *command = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&command, format, arguments) < 0)
        abort();
    va_end(arguments);
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    const struct timeval patience = {PATIENCE_S};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        dprintf(fd, "%s\n", command) < 0) {
        fail_errno(failure, "cannot reach HAProxy at %s", socket_path);
        return NULL;
    }
    AUTO_BUFFER struct buffer reply = {0};
    ssize_t size;
    while ((size = buffer_read(&reply, fd, 16 * KIB)) > 0)
        continue;
    if (size < 0) {
        fail_because(failure, (int)size, "HAProxy does not answer");
        return NULL;
    }
    while (reply.size > 0 && reply.data[reply.size - 1] == '\n')
        reply.size--;
    return format_string("%.*s", (int)reply.size, reply.data ?: "");
}
