/* What each kind of isolation needs of a host, as findings that each name their fix. Start-up and
 * `mayflyd --check` use the same ones, so they cannot disagree. */
#pragma once

#include "isolation/sandbox.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING,
    VERDICT_FAILURE,
};

struct findings {
    void (*report)(struct findings *findings, enum verdict verdict, const char *topic,
                   const char *text);
    unsigned failures;
};

void finding(struct findings *findings, enum verdict verdict, const char *topic, const char *format,
             ...) PRINTF_LIKE(4, 5);

/* "kvm" or "gvisor", and why. */
const char *isolation_choose(const struct isolation_settings *settings, struct failure *ret_reason);
void isolation_check(const char *name, const struct isolation_settings *settings,
                     struct findings *findings);
