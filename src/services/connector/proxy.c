#include "services/connector/proxy.h"

#include <string.h>
#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/egress/http.h"

#define ANSWER_BYTES_MAX (8 * KIB)

int proxy_ask(int socket, const char *destination, struct failure *failure) {
    AUTO_FREE char *request =
        format_string("CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", destination, destination);
    return send(socket, request, strlen(request), MSG_NOSIGNAL) == (ssize_t)strlen(request)
               ? 0
               : fail(failure, -EPIPE, "the proxy takes no request");
}

/* A byte at a time, since what follows the head is the server's. */
int proxy_read_answer(int socket, struct buffer *answer, struct failure *failure) {
    for (char byte; answer->size < ANSWER_BYTES_MAX;) {
        ssize_t size = recv(socket, &byte, 1, 0);
        if (size <= 0)
            return size < 0 && errno == EAGAIN ? 0 : fail(failure, -EPIPE, "the proxy has hung up");
        buffer_append(answer, &byte, 1);
        AUTO_HEAD struct http_head head = {0};
        int result = byte == '\n' ? http_head_take(answer, false, &head) : 0;
        if (result < 0)
            break;
        if (result > 0)
            return head.status / 100 == 2
                       ? 1
                       : fail(failure, -EACCES, "the proxy answers %u", head.status);
    }
    return fail(failure, -EBADMSG, "the proxy's answer is not HTTP");
}
