/* Secrets in OpenBao or Vault. A reference is PATH or PATH#FIELD. A value is fetched when it is
 * needed, and is kept in memory alone, for as long as something asks for it. */
#pragma once

#include <stdint.h>

#include "lib/task.h"

#define VAULT_REFERENCE_MAX 1024

struct vault_settings {
    char *url, *token_file, *namespace;
    uint64_t refresh_s;
};

int vault_check_settings(const struct vault_settings *settings, struct failure *failure);
/* `changed` hears of each reference that has got another value, or has lost it. */
void vault_configure(const struct vault_settings *settings, void (*changed)(const char *reference));
uint64_t vault_refresh_period(void);

/* Returns what is wrong with it, or NULL. */
const char *vault_reference_flaw(const char *reference);

/* Unless its value is younger than `age_max`. Fails with -ENOLINK if the vault does not work, which
 * leaves the last value; and with -ENODATA if it refuses, which takes that away. */
WAITS int vault_fetch(const char *reference, uint64_t age_max, struct failure *failure);
/* The last that was fetched, or NULL. */
const char *vault_value(const char *reference);
/* Whether the vault has ever given it or refused it. */
bool vault_has_answered(const char *reference);
/* Forgets those that have not been fetched for a few periods. */
void vault_forget_unused(void);
