/* What an exec gives besides its output, for a person. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* Logs what the exit code alone would not tell. Returns the status to exit with. */
int exit_status_of(const json_t *exit);

/* Whether a cell's result is a picture. */
bool result_is_chart(const json_t *bundle);
/* As chart-N.EXTENSION, with the first N that is free. The folder is made if it is missing. */
int chart_save(const json_t *bundle, const char *folder, struct failure *failure);
