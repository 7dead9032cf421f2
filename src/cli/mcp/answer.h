/* What a tool gives back, cut to suit a model however much the sandbox says. */
#pragma once

#include "lib/json.h"

#define ANSWER_TEXT_DEFAULT 20000
#define ANSWER_IMAGE_BYTES_MAX (3 * MIB)

struct answer {
    size_t text_max; /* past it, the middle is left out */
    struct buffer head, tail;
    uint64_t left_out;
    json_t *images;
    bool is_error;
};

void answer_add(struct answer *answer, const char *data, size_t size);
/* On a line of its own. */
void answer_say(struct answer *answer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Returns false, and adds nothing, unless the bytes begin as an image that models take. */
bool answer_add_image(struct answer *answer, const char *data, size_t size);
/* As MCP's result of a call. Releases the answer. */
json_t *answer_finish(struct answer *answer);
