/* The config of an OCI image. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* Lays its user, working folder and variables over the answer's. Warnings may come before it. */
int adopt_oci_config(const char *text, json_t *answer, struct failure *failure);
