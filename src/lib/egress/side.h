/* One side of a connection that is relayed: a socket that does not block, through TLS or not. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "lib/buffer.h"
#include "lib/poller.h"

struct side {
    struct watch watch;
    void *owner;
    SSL *tls; /* or NULL */
    struct buffer input, output;
    bool has_ended; /* nothing more will come from it */
    bool is_broken; /* and not by an orderly close */
    bool is_deaf;   /* it takes nothing more */
    bool is_shut;   /* it has been told that nothing more will come */
    int pipe[2];    /* holds bytes on their way to it, in a tunnel */
    size_t piped;
};

/* Both move at most `room` bytes, and return the count; zero or an error at the end; or -EAGAIN if
 * nothing has changed. OpenSSL wants a write that had to wait repeated in full, so the second can
 * pass that limit by a record. */
ssize_t side_receive(struct side *side, size_t room);
ssize_t side_send(struct side *side, size_t room);
