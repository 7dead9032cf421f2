/* The gVisor back end. The launcher builds a sandbox's root, and the keeper in the jail starts
 * runsc, cold or from a checkpoint. */
#pragma once

#include "core/sandbox/backend.h"

extern const struct backend gvisor_backend;
