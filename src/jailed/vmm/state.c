#include "jailed/vmm/state.h"

#include <errno.h>
#include <string.h>

#include "lib/io.h"

#define STATE_MAGIC 0x4d56594c4659414d /* "MAYFLYVM" */

static void flush(struct state *state) {
    state->error = write_all_at(state->fd, state->window, state->cursor, state->offset);
    state->offset += state->cursor;
    state->cursor = 0;
}

static void refill(struct state *state) {
    ssize_t count = TEMP_FAILURE_RETRY(
        pread(state->fd, state->window, sizeof state->window, (off_t)state->offset));
    if (count <= 0) {
        state->error = count < 0 ? -errno : -ENODATA;
        return;
    }
    state->offset += count;
    state->size = count;
    state->cursor = 0;
}

void state_begin(struct state *state, int fd, bool loading) {
    *state = (struct state){.fd = fd, .loading = loading, .version = STATE_FORMAT_VERSION};
    state->size = loading ? 0 : sizeof state->window;

    uint64_t magic = STATE_MAGIC;
    STATE_FIELD(state, magic);
    STATE_FIELD(state, state->version);
    if (state_require(state, magic == STATE_MAGIC) &&
        (state->version < STATE_FORMAT_OLDEST || state->version > STATE_FORMAT_VERSION))
        state->error = -ENOTSUP;
}

void state_bytes(struct state *state, void *data, size_t size) {
    for (size_t done = 0; done < size && !state->error;) {
        if (state->cursor == state->size) {
            (state->loading ? refill : flush)(state);
            continue;
        }
        uint8_t *field = (uint8_t *)data + done, *window = state->window + state->cursor;
        size_t count = MIN(size - done, state->size - state->cursor);
        memcpy(state->loading ? field : window, state->loading ? window : field, count);
        state->cursor += count;
        done += count;
    }
}

bool state_require(struct state *state, bool condition) {
    if (!condition && !state->error)
        state->error = -EBADMSG;
    return !state->error;
}

int state_end(struct state *state) {
    if (!state->loading && !state->error)
        flush(state);
    return state->error;
}
