/* What a check of the host has found. Each finding that is not ok says what to change. */
#pragma once

#include "lib/json.h"
#include "lib/macros.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING,
    VERDICT_FAILURE,
};

struct findings {
    unsigned failures;
    /* If set, it gets an object for each, with its "name", "result" and "detail". */
    json_t *items;
    /* If set, it is told of each at once. */
    void (*report)(enum verdict verdict, const char *topic, const char *text);
};

void finding(struct findings *findings, enum verdict verdict, const char *topic, const char *format,
             ...) PRINTF_LIKE(4, 5);
