/* The state file: all of a saved machine but its memory and disk.
 *
 * Each part of the machine has one function that moves its fields in either direction, so the two
 * cannot drift apart. What is loaded is hostile, since a taken-over VMM may have saved it: a part
 * checks it as it would check the guest. After the first error every call does nothing. */
#pragma once

#include <stdbool.h>

#include "lib/macros.h"

/* Raise it with any change to what is saved, or to the devices that a guest finds. */
#define STATE_FORMAT_VERSION 6
/* It has no CPUID table: see x86/cpuid.c. */
#define STATE_FORMAT_OLDEST 5

struct state {
    int fd;
    bool loading;
    int error;
    uint64_t version;
    uint64_t offset;     /* of the next read or write */
    size_t cursor, size; /* within `window` */
    uint8_t window[8192];
};

void state_begin(struct state *state, int fd, bool loading);
void state_bytes(struct state *state, void *data, size_t size);
#define STATE_FIELD(state, field) state_bytes(state, &(field), sizeof(field))
/* Refuses the file unless `condition` holds. Returns whether all is well so far. */
bool state_require(struct state *state, bool condition);
/* Returns zero, or the first error: -ENOTSUP for another version. */
int state_end(struct state *state);
