#include "core/sandbox/sandbox.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/random.h"
#include "lib/text.h"

const struct backend *isolation;

static size_t count;

struct sandbox *sandbox_new(int slot) {
    struct sandbox *sandbox = NEW(struct sandbox);
    int size = snprintf(sandbox->id, sizeof sandbox->id, "%s-", isolation_settings()->host);
    random_id(sandbox->id + size, SANDBOX_ID_RANDOM_CHARS + 1);
    sandbox->slot = slot;
    sandbox->backend = isolation;
    list_init(&sandbox->calls);
    count++;
    return sandbox_ref(sandbox);
}

struct sandbox *sandbox_ref(struct sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(struct sandbox *sandbox) {
    if (--sandbox->references > 0)
        return;
    count--;
    capture_release(&sandbox->lineage);
    free(sandbox);
}

size_t sandboxes_count(void) {
    return count;
}

bool shape_equal(const struct shape *a, const struct shape *b) {
    return a->image == b->image && a->vcpus == b->vcpus && a->memory_bytes == b->memory_bytes &&
           a->disk_bytes == b->disk_bytes && a->processes == b->processes;
}
