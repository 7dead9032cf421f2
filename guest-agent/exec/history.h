/* An exec's numbered events, from which any number of readers take at their own pace.
 *
 * An event goes only when every reader has had it and the rest still fill the window. So a slow
 * reader makes the history congested, which slows the command, and loses nothing. An event that
 * anyone has seen never changes, so its number means the same after a reconnection. */
#pragma once

#include "lib/frame.h"
#include "lib/list.h"

struct event {
    struct link link;
    enum frame_kind kind;
    uint64_t sequence;
    struct buffer data;
};

struct event_queue {
    struct link events;
    size_t bytes, count;
};

/* Output that waits, of which only the end is kept. */
struct tail {
    struct event_queue queue;
    uint64_t capacity, bytes_lost;
};

struct history {
    struct event *start; /* the first event, which never goes */
    struct event_queue kept;
    uint64_t last_sequence, last_seen, last_dropped;
    struct link readers;

    /* Output past the limit waits in `tail` until history_end_output. */
    uint64_t allowance;
    struct tail tail;
    bool truncated;
};

struct history_reader {
    struct link link;
    uint64_t position;  /* the last event that it has had */
    struct event *next; /* the kept event to give it next, if there is one yet */
};

void tail_init(struct tail *tail, uint64_t capacity);
void tail_free(struct tail *tail);
/* `data` is at most AGENT_DATA_MAX bytes. */
void tail_add(struct tail *tail, enum frame_kind kind, const char *data, size_t size);

void history_init(struct history *history, uint64_t output_limit, const json_t *start);
void history_free(struct history *history);

/* `data` is at most AGENT_DATA_MAX bytes. */
void history_add_output(struct history *history, enum frame_kind kind, const char *data,
                        size_t size);
void history_add_json(struct history *history, enum frame_kind kind, const json_t *value);
void history_end_output(struct history *history);
/* Adds, and empties, what was written before the exec began. */
void history_add_earlier(struct history *history, struct tail *earlier);
/* The same for what came after its exit event, which is then numbered again and stays the last.
 * While the history has a reader, this does nothing. */
void history_add_later(struct history *history, struct tail *later);

/* Drops what may go, down to `window` bytes. The last event always stays. */
void history_trim(struct history *history, size_t window);
bool history_is_congested(const struct history *history);

void history_attach(struct history *history, struct history_reader *reader, uint64_t after);
void history_detach(struct history_reader *reader);
/* Appends the reader's next event as a frame, or returns false if it has had them all. */
bool history_read(struct history *history, struct history_reader *reader, struct buffer *output);
