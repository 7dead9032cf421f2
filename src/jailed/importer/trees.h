/* The steps that images and volumes share. All work in the artifact, which is the working folder.
 */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"
#include "lib/failure.h"

#define ROOT "root"

/* Runs one of the host's programs, and says which package has it if it is missing. */
int run_tool(const char *package, const char *const *argv, struct buffer *output,
             struct failure *failure);
#define RUN_TOOL(package, output, failure, ...) \
    run_tool(package, (const char *[]){__VA_ARGS__, NULL}, output, failure)

/* Writes `lead`, and then all of `input`. Zeros become holes. Returns the size. */
int64_t save_input(const struct buffer *lead, int input, const char *path, uint64_t most,
                   struct failure *failure);

/* Unpacks a tar, compressed or not, into ROOT. With `is_public` all is root's, and anyone may read
 * it. Returns the bytes that it takes. */
int64_t unpack_tar(const struct buffer *lead, int input, bool is_public, uint64_t most,
                   struct failure *failure);
