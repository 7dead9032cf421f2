/* Printing what the API answers, for people or for scripts. */
#pragma once

#include "lib/json.h"

void print_json(const json_t *value, bool on_one_line);
/* The members of each item that `columns` names, separated by spaces, under those names. */
void print_table(const json_t *items, const char *columns);

struct size_text {
    char text[16];
};

struct size_text format_size(uint64_t bytes);
