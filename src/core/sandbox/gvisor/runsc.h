/* Releases of runsc. Each is known by its date, as a number such as 20261203. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* The one that is tested. Earlier ones lack cgroups for the agent, or parts of a checkpoint. */
#define RUNSC_OLDEST 20261203

/* Runs `runsc --version`, which blocks, and looks for the programs that it needs beside it. */
int runsc_probe(const char *path, uint64_t *ret_release, struct failure *failure);
/* The same, from that command's output. */
int runsc_read_release(const char *version, uint64_t *ret_release, struct failure *failure);

/* The release that new sandboxes get, once the back end has started. */
extern uint64_t runsc_installed;
/* A new array: that one, and the others that lie beside it. */
json_t *runsc_releases(const char *path);
