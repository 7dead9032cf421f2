/* The OpenID Connect providers whose tokens are accepted, and what their claims grant. */
#pragma once

#include "lib/config/ini_file.h"

#define PROVIDERS_MAX 16
#define GRANTS_MAX 256

struct oidc_provider {
    char name[SECTION_NAME_CAPACITY];
    char *issuer, *audience, *keys_file, *name_claim;
    char *client_id, *client_secret_file, *scopes;
    uint64_t console_session_s;
};

struct oidc_grant {
    char name[SECTION_NAME_CAPACITY];
    char *provider, *when, *role, *tenants, *tenants_claim, *tenants_prefix;
};

struct oidc_settings {
    struct oidc_provider providers[PROVIDERS_MAX];
    size_t provider_count;
    struct oidc_grant grants[GRANTS_MAX];
    size_t grant_count;
};

/* Checks the settings, and reads the files that they name. This blocks. Each item of the array has
 * the "rules" by which its tokens are verified, and perhaps "keys" and a "client". NULL on failure.
 */
json_t *oidc_settings_read(const struct oidc_settings *settings, struct failure *failure);
