/* As much of etcd as a host uses, in memory. Leases never end, and there is no history. */
#pragma once

#include "lib/buffer.h"
#include "lib/json.h"

/* It is told each change, as the line that a watch would carry. */
void model_start(void (*changed)(const char *key, const json_t *message));
int64_t model_revision(void);
/* Answers all but a watch. Adds the keys that the request names to `subject`. */
json_t *model_call(const char *method, const json_t *request, struct buffer *subject);
/* The key that a range begins with. */
char *model_key(const json_t *range);
/* NULL deletes. */
void model_set(const char *key, const char *value);

void model_remember(void);
/* Gives each key the value that it had then. */
void model_restore(void);
