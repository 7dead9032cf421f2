/* Reading and writing a socket that does not block, through TLS or not. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* Like read and write, but an error is a negative errno. `tls` may be NULL. */
ssize_t socket_transfer(int socket, SSL *tls, char *data, size_t size, bool is_write);
