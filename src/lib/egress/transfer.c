#include "lib/egress/transfer.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

ssize_t socket_transfer(int socket, SSL *tls, char *data, size_t size, bool is_write) {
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
