/* Filling a guest's memory from the store: each span as it is first touched, and the rest once the
 * guest is quiet. A span is authenticated before the guest sees any of it. While the store is out
 * of reach, the guest waits. */
#pragma once

#include "services/storage/manifest.h"

struct paging {
    const struct chunk_store *store;
    const struct manifest *manifest;
    int core;       /* is told twice a second how long the guest has waited for a page */
    int vmm;        /* lends its userfaultfd */
    int base;       /* its memory; or -1 */
    uint64_t quiet; /* how long without a fault counts as quiet */
    bool is_adopted;
};

/* Returns 1 once all has arrived, or zero if the VMM or the core has gone first. This blocks. */
int pager_run(const struct paging *paging, struct failure *failure);
