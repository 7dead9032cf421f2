/* Many byte streams over one SOCK_SEQPACKET socket, between a keeper and its agent.
 *
 * gVisor cannot save a sandbox that holds a descriptor from the host, but for those that it was
 * started with. So the core's connections stay with the keeper, and their bytes travel here. The
 * keeper opens each stream. Either side sends only as much as the other has room for, and the
 * other may be hostile. One per process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the two tell each other besides. */
enum notice {
    NOTICE_STARTED,       /* from a new keeper: the streams of any earlier one are gone */
    NOTICE_READY,         /* from the agent, in answer */
    NOTICE_OUT_OF_MEMORY, /* from the keeper: kill something */
    NOTICE_KILLED,        /* from the agent, in answer */
    NOTICE_COUNT,
};

struct multiplexer_owner {
    void (*on_notice)(enum notice notice);
    /* The agent's alone. It takes the descriptor, which does not block. */
    void (*on_stream)(int fd);
};

int multiplexer_start(int socket, const struct multiplexer_owner *owner);
void multiplexer_notify(enum notice notice);
/* Takes the descriptor, which must not block. */
void multiplexer_open(int fd);
