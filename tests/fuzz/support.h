/* What every fuzzer has. Each runs as root, and first seals itself in: it has no network but
 * loopback, and can write only to the folder that it was started in, and to one in memory. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../wrap.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"

#define SCRATCH "/dev/shm"

#define CHECK(condition) ((condition) ? (void)0 : report_finding(__FILE__, __LINE__, #condition))
_Noreturn void report_finding(const char *file, int line, const char *condition);

struct input {
    const char *data;
    size_t size;
};

/* Each fuzzer has these two. */
void fuzz_prepare(void);
void fuzz(struct input *input);

/* Past the input's end, these give fewer bytes, and zeros. */
struct input take_bytes(struct input *input, size_t size);
uint64_t take_number(struct input *input, size_t bytes);
/* An input can be a row of steps: each is a letter and its data, and "\n%" comes between them.
 * Returns the letter, or -1 at the end. */
int take_step(struct input *input, struct input *ret_data);
bool contains(struct input text, const char *part);

/* In the scratch folder, open for reading and writing. */
int make_file(const char *name, const void *data, size_t size);
/* Unix sockets in the scratch folder, which do not block. */
int listen_at(const char *name, int type);
int connect_to(const char *name, int type);
/* On loopback. With port zero, it is not bound. */
int open_loopback(int type, unsigned port);
/* Gives a descriptor the number at which a program expects it. */
void place_descriptor(int fd, int number);
/* Reads all that is there, into `text` unless that is NULL. Returns whether there was any. */
bool read_pending(int fd, struct buffer *text);

/* monotonic_now is this far ahead of the host's clock. */
extern _Atomic uint64_t time_skipped;
