/* What each kind of isolation needs of a host, as findings that each name their fix. Start-up and
 * `mayflyd --check` use the same ones, so they cannot disagree. */
#pragma once

#include "core/sandbox/findings.h"
#include "core/sandbox/settings.h"
#include "lib/failure.h"

/* "kvm" or "gvisor", and why. */
const char *isolation_choose(const struct isolation_settings *settings, struct failure *ret_reason);
void isolation_check(const char *name, const struct isolation_settings *settings,
                     struct findings *findings);
