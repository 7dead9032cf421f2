/* Running runsc, on the one sandbox that this jail has. */
#pragma once

#include "lib/failure.h"
#include "mayfly/vmm_protocol.h"

#define BUNDLE "/tmp"

/* runsc shows the guest as many CPUs as it may use when it starts. This narrows them. */
int runsc_keep_to_cpus(unsigned count);
/* Once the sandbox is up: lets it run on any of the host's CPUs again. */
void runsc_free_cpus(void);

/* `words` is a command with its options, and ends with NULL. */
_Noreturn void runsc_become(const char *const *words);
/* The same in a child, to its end. */
int runsc_run(const char *const *words, struct failure *failure);
