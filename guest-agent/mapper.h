/* The few calls on Linux's device mapper that volumes need. Each device has one target. All return
 * a negative errno on failure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns its minor number. */
int mapper_create(const char *name);
/* Takes effect when the device is next resumed. */
int mapper_load(const char *name, uint64_t bytes, const char *type, const char *parameters);
/* A suspended device has all of its file system's data, and holds back further requests. */
int mapper_suspend(const char *name, bool is_suspended);
