/* The languages of cells, and the drivers that run them, which the agent carries within itself. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

struct language {
    const char *name, *program, *option, *driver;
    /* Variables that it reads only as it starts begin with one of these words. */
    const char *early_variables;
};

/* NULL if there is none. */
const struct language *language_find(const char *name);
/* Writes its driver out, and gives the arguments that run it. NULL on failure. */
json_t *language_prepare(const struct language *language, const json_t *environment,
                         struct failure *failure);
bool language_reads_early(const struct language *language, const char *variable);
/* Its program, by that PATH; or NULL. The caller frees it. */
char *language_locate(const struct language *language, const json_t *environment);
