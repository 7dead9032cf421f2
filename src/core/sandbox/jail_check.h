/* Looks at a running sandbox's jail from outside, as the host's kernel reports it. */
#pragma once

#include "core/sandbox/findings.h"

/* This blocks. */
void jail_check(int slot, struct findings *findings);
