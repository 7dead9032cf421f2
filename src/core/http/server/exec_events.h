/* Turns the agent's frames into an exec's events. The agent is hostile, so each event is built
 * afresh from checked fields, in order, and within the exec's budget. */
#pragma once

#include "lib/frame.h"

#define EXEC_ID_CAPACITY 21
#define OUTPUT_BYTES_DEFAULT (16 * MIB)
#define OUTPUT_BYTES_MAX GIB

struct exec_decoder {
    char exec_id[EXEC_ID_CAPACITY];
    uint64_t sequence; /* of the last event */
    uint64_t output_left, results_left;
    bool has_exited;
};

struct exec_event {
    enum frame_kind kind;
    uint64_t sequence;
    json_t *data;      /* the caller's to release; NULL for output */
    const char *bytes; /* output, which lasts as long as the frame */
    size_t size;
    uint64_t cell; /* for a cell's start: its number in its context */
    bool is_value; /* for a result: of the cell's last expression */
};

void exec_decoder_init(struct exec_decoder *decoder, const char *exec_id, uint64_t output_limit);
bool is_exec_id(const char *text);
/* False if the frame is no event, or breaks a rule. */
bool exec_decode(struct exec_decoder *decoder, const struct frame *frame,
                 struct exec_event *ret_event);
/* The exit of an exec whose session ended under it. `cause` may be NULL. */
struct exec_event exec_event_terminated(struct exec_decoder *decoder, const char *reason,
                                        const char *cause, uint64_t duration);

/* Appends it as a server-sent event. */
void exec_event_format(const struct exec_event *event, struct buffer *text);
