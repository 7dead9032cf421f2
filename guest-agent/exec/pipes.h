/* The agent's ends of a command's pipes. */
#pragma once

#include "base/poller.h"
#include "guest-agent/account.h"
#include "guest-agent/exec/history.h"

/* Standard output, standard error, or an interpreter's events. */
struct output_pipe {
    struct watch watch;
    enum frame_kind kind; /* FRAME_RESULT for the events */
    struct history *history;
    struct buffer unfinished; /* part of a character, or of an event's line */
    size_t events_size;
};

struct input_pipe {
    struct watch watch;
    struct buffer queued;
    bool closing; /* nothing more will be queued */
};

/* Both return the command's end. It belongs to the user, who may then open it as /dev/stdout. */
int output_pipe_open(struct output_pipe *pipe, const struct account *account);
int input_pipe_open(struct input_pipe *pipe, const struct account *account);

/* The command has ended: takes what is in the pipe now. Children that live on may keep writing,
 * and what they write is dropped. */
void output_pipe_drain(struct output_pipe *pipe);
void output_pipe_close(struct output_pipe *pipe);

/* Writes what the pipe takes, and watches it if there is more. */
void input_pipe_advance(struct input_pipe *pipe);
void input_pipe_close(struct input_pipe *pipe);
