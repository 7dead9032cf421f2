/* How the audit's records are chained. The daemon writes the chain, and `mayfly audit verify`
 * follows it. */
#pragma once

#include <string.h>

#include "lib/digest.h"

/* The kind of record that retention leaves: "through" and "through_hash" are those of the last
 * record that it removed. */
#define AUDIT_PRUNED "audit.pruned"

/* `record` is compact JSON with sorted keys, without "number" and "hash". Before the first record
 * comes an empty hash. */
static inline struct digest_text audit_hash(const char *previous_hash, const char *record) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add(&hasher, previous_hash, strlen(previous_hash));
    hasher_add(&hasher, record, strlen(record));
    return format_digest(hasher_end(&hasher));
}
