/* A copy of the audit in the store, so that it outlives its host: audit/1/HOST.ID/FIRST.jsonl has
 * the records from the number FIRST on, one to a line, as the API shows them. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

/* At start-up. */
int audit_export_start(struct failure *failure);
/* Before a stop: exports what is left. Returns whether that is over, however it went. */
bool audit_export_finish(void);
