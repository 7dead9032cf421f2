/* Each returns the exit status, and prints what it has found. */
#pragma once

#include <sys/types.h>

/* Leaves a process behind that keeps a pattern in every vector register, and prints its pid and
 * which registers those are. */
int vectors_hold(void);
int vectors_check(pid_t holder);

/* Two threads on two CPUs wake each other, and compare their clocks. */
int cpus_check(void);
