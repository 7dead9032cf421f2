/* Memory that the core's pager fills as it is first touched.
 *
 * The VMM keeps its userfaultfd until all has arrived: if the last one closed, a missing page would
 * read as zeros. While no core runs, whoever touches such a page waits. That may be the I/O thread,
 * so another one lends the descriptor to each core in turn. */
#pragma once

#include "jailed/vmm/memory.h"

/* Before the seccomp filter is on. A failure stops the VMM. */
void lazy_start(struct guest_memory *memory, int listener);
int lazy_register(void *start, uint64_t size);
