/* The verbs' tables, as help and as a manual page. */
#pragma once

#include <stdio.h>

#include "cli/verb.h"

void print_overview(FILE *file);
/* All the verbs of a command, or with a `name` that one alone. */
void print_help(const char *command, const char *name, FILE *file);
/* mayfly(1), in roff. */
void print_manual(void);
