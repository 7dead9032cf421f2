/* What the installed release of runsc can do. */
#pragma once

#include "base/failure.h"

/* Runs `runsc flags`, which blocks. Gives the VMM_FLAG_ bits for the keeper. */
int runsc_probe(const char *path, uint32_t *ret_flags, struct failure *failure);
/* The same, from that command's output. */
int runsc_read_flags(const char *help, uint32_t *ret_flags, struct failure *failure);
