/* KVM's captures, to and from the store. */
#pragma once

#include "core/sandbox/kvm/capture.h"

/* In a manifest's header. */
#define BASE_ID_KEY "origin"

WAITS int vm_capture_save(const struct capture *capture, const struct save_order *order,
                          struct failure *failure);
WAITS int vm_capture_fetch(struct vm_capture *capture, struct stored *stored, bool is_lazy,
                           struct failure *failure);
