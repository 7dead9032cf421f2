/* Around a pause or a copy: the session's processes stop, timeouts stand still, and requests wait,
 * but for those that ready a copy. So nothing of the user's runs in a guest that is not repaired.
 */
#pragma once

#include "guest-agent/connection.h"

bool guest_is_frozen(void);
/* For the process of a file operation: no workspace snapshot begins until it has exited. */
void freezing_hold_off(void);
/* Both may be repeated. */
request_handler operation_freeze, operation_thaw;
