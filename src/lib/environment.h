/* Environment variables, as an object of strings. */
#pragma once

#include "lib/json.h"

/* Sets those of `upper`, which may be NULL. In its PATH, an entry $PATH or ${PATH} stands for the
 * PATH that is there already; if there is none, the entry stays for a later overlay. */
void environment_overlay(json_t *variables, json_t *upper);
