/* The doctor's checks on real guests. */
#pragma once

#include "cli/doctor/report.h"
#include "cli/verb.h"

/* It deletes the sessions that it makes. */
void check_guests(struct invocation *invocation, struct report *report);
