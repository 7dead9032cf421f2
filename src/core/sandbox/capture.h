/* A capture: a sandbox at one moment. Its files are read-only, and last exactly as long as
 * something uses them. */
#pragma once

#include "core/sandbox/backend.h"

/* The first member of a back end's own record. */
struct capture {
    const struct backend *backend;
    unsigned references;
    void (*free)(struct capture *capture);
};

struct capture *capture_ref(struct capture *capture);
/* Safe on NULL. Clears the pointer. */
void capture_release(struct capture **capture);
#define AUTO_CAPTURE __attribute__((cleanup(capture_release), unused))

/* For a back end: a socket for a sandbox to send its capture on. Returns the sandbox's end; ours
 * has a timeout. */
int capture_open_stream(int *ret_own_end);
/* How long that many bytes may take to be copied. */
uint64_t capture_patience(uint64_t bytes);
