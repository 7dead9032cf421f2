/* Taking a machine's state and pages from its VMM. */
#pragma once

#include "core/sandbox/capture.h"

void vm_capture(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                capture_callback *callback, void *userdata);
