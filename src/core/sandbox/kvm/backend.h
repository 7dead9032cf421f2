/* The KVM back end: restores the base snapshot where it can, and boots cold as the last resort. */
#pragma once

#include "core/sandbox/backend.h"

extern const struct backend kvm_backend;
