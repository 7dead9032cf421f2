/* Every verb, in the order of the help. */
#pragma once

#include "cli/verb.h"

extern const struct verb run_verbs[], exec_verbs[], session_verbs[], copy_verbs[], forward_verbs[],
    top_verbs[], snapshot_verbs[], mcp_verbs[], env_verbs[], image_verbs[], admin_verbs[],
    doctor_verbs[], audit_verbs[], usage_verbs[], webhook_verbs[], backup_verbs[];

/* After NULL comes the first, and after the last NULL. */
const struct verb *verb_after(const struct verb *verb);
/* With a `name` that is NULL, the command's first. NULL if there is none. */
const struct verb *verb_find(const char *command, const char *name);
/* One line about the verb's command as a whole. */
const char *command_summary(const struct verb *verb);

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is declared.
#define FOR_EACH_VERB(each) \
    for (const struct verb *each = verb_after(NULL); each; each = verb_after(each))
// NOLINTEND(bugprone-macro-parentheses)
