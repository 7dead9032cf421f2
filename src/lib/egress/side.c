#include "lib/egress/side.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

static ssize_t socket_transfer(int socket, SSL *tls, char *data, size_t size, bool is_write) {
    if (!tls) {
        ssize_t count = is_write ? send(socket, data, size, 0) : recv(socket, data, size, 0);
        return count < 0 ? -errno : count;
    }
    ERR_clear_error();
    int count = is_write ? SSL_write(tls, data, (int)size) : SSL_read(tls, data, (int)size);
    int error = SSL_get_error(tls, count);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    return error == SSL_ERROR_NONE ? count : error == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

ssize_t side_receive(struct side *side, size_t room) {
    if (side->has_ended || room == 0)
        return -EAGAIN;
    ssize_t count =
        socket_transfer(side->watch.fd, side->tls, buffer_reserve(&side->input, room), room, false);
    side->input.size += MAX(count, 0);
    /* A quiet connection should cost little memory. */
    if (side->input.size == 0)
        buffer_free(&side->input);
    side->has_ended = count <= 0 && count != -EAGAIN;
    side->is_broken = side->has_ended && count < 0;
    return count;
}

ssize_t side_send(struct side *side, size_t room) {
    if (side->output.size == 0 || room == 0)
        return -EAGAIN;
    ssize_t count =
        side->is_deaf ? -EPIPE
                      : socket_transfer(side->watch.fd, side->tls, side->output.data,
                                        MIN(side->output.size, side->tls ? INT32_MAX : room), true);
    if (count == -EAGAIN)
        return count;
    side->is_deaf = count <= 0;
    buffer_consume(&side->output, side->is_deaf ? side->output.size : (size_t)count);
    if (side->output.size == 0)
        buffer_free(&side->output);
    return count;
}
