/* The audit of a file's transfer: one record before it may begin, and one with how it ended. */
#pragma once

#include "core/http/server/request.h"

/* Takes `operation`, and hands it to `then` once the record is written; or refuses. After its end,
 * the request may begin another. */
void transfer_begin(struct request *request, const char *kind, json_t *operation,
                    void (*then)(struct request *request, json_t *operation));
/* These two do nothing for a request that is no transfer. */
void transfer_count(struct request *request, const char *data, size_t size);
void transfer_end(struct request *request, unsigned status, bool is_whole);

/* At start-up: those that the last daemon left open get their results. This blocks. */
int transfers_recover(struct failure *failure);
