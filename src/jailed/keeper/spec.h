/* What runsc is told to run: an OCI bundle. */
#pragma once

#include "mayfly/vmm_protocol.h"

int spec_write(const char *path, const struct vmm_request *request, int volume_paths);
