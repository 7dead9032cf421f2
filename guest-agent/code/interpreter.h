/* One interpreter's process, and the agent's side of its driver's protocol:
 * docs/internals/protocols.md. */
#pragma once

#include "guest-agent/code/languages.h"
#include "guest-agent/exec/exec.h"

/* What a cell starts from. */
struct surroundings {
    struct account account;
    json_t *environment;
    char *cwd;
};

struct interpreter {
    struct link link;
    const struct language *language;
    pid_t pid;
    uint64_t tree;
    char *folder;
    struct surroundings surroundings; /* as it was last told */
    unsigned seeded_for;

    bool is_ready, is_dead, is_released;
    bool has_served;   /* a tenant's cell */
    struct exec *cell; /* that it is running */
    struct tree_usage usage_before;
    size_t events_size;
    json_t *read_early; /* the names of variables that its warm-up has read */

    struct output_pipe outputs[2];
    struct watch events;
    struct buffer line;
    int input, orders, receipts;
};

/* NULL on failure. */
struct interpreter *interpreter_start(const struct language *language,
                                      const struct surroundings *surroundings,
                                      struct failure *failure);
/* Whether it can still take them on, though it has started. */
bool interpreter_suits(const struct interpreter *interpreter,
                       const struct surroundings *surroundings);
/* It has no cell, and may still be starting. The exec ends with the cell, or with the interpreter.
 */
int interpreter_run(struct interpreter *interpreter, struct exec *exec, const json_t *request,
                    const struct surroundings *surroundings);
/* From now on, what it writes between cells goes there; with NULL, nowhere. */
void interpreter_keep_output(struct interpreter *interpreter, struct tail *unclaimed);
/* SIGKILL ends its whole process tree. Other signals go to its process group. */
void interpreter_signal(struct interpreter *interpreter, int signal);
/* Kills it, and frees it once it has gone. May be NULL. */
void interpreter_release(struct interpreter *interpreter);

void interpreters_on_child(pid_t pid, int status);
/* This guest is a new clone: each reseeds its generators before its next cell. */
void interpreters_reseed(void);
/* At the end of each turn of the loop. */
void interpreters_settle(void);

void surroundings_free(struct surroundings *surroundings);
