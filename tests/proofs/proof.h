/* What a proof may say to CBMC. Under a compiler, for the linter, these are only declared. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifndef __CPROVER__
void __CPROVER_assume(bool condition);
void __CPROVER_assert(bool condition, const char *name);
#endif

/* They have no body, and so give any value at each call. */
uint64_t nondet_number(void);
bool nondet_choice(void);
