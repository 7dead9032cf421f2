/* The agent's ends of a command's pipes, or of its terminal. */
#pragma once

#include "guest-agent/exec/history.h"
#include "lib/account.h"
#include "lib/poller.h"

/* Standard output or standard error. */
struct output_pipe {
    struct watch watch;
    enum frame_kind kind;
    struct history *history;
    struct tail *unclaimed;   /* for what comes while there is no history; or NULL, to drop that */
    struct buffer unfinished; /* part of a character */
    bool is_terminal;
};

struct input_pipe {
    struct watch watch;
    struct buffer queued;
    bool closing; /* nothing more will be queued */
    bool is_terminal, is_within_line;
};

/* These return the command's end. It belongs to the user, who may then open it as /dev/stdout. */
int pipe_open(int *ret_own, int own_end, const struct account *account);
int output_pipe_open(struct output_pipe *pipe, const struct account *account);
int input_pipe_open(struct input_pipe *pipe, const struct account *account);
/* Takes the descriptor. */
void input_pipe_use(struct input_pipe *pipe, int fd);
/* Each gets a copy of the descriptor. */
int pipes_use_terminal(struct input_pipe *input, struct output_pipe *output, int master);

/* Watches it, unless its history is congested. Returns whether it is still open. */
bool output_pipe_watch(struct output_pipe *pipe);
/* Takes what is in the pipe now. */
void output_pipe_drain(struct output_pipe *pipe);
/* The same, for the last time for this history. */
void output_pipe_detach(struct output_pipe *pipe);
void output_pipe_close(struct output_pipe *pipe);

/* Writes what the pipe takes, and watches it if there is more. */
void input_pipe_advance(struct input_pipe *pipe);
void input_pipe_close(struct input_pipe *pipe);
