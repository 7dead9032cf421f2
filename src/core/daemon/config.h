/* The config: INI files laid over the defaults. docs/operating/configuration.md has the keys. */
#pragma once

#include <stdio.h>

#include "core/image/images.h"
#include "core/outbound/oidc_settings.h"
#include "core/outbound/trace_export.h"
#include "core/outbound/vault.h"
#include "core/session/network/settings.h"
#include "core/session/previews.h"
#include "core/storage/settings.h"
#include "core/usage/prices.h"
#include "lib/fleet/settings.h"

struct config {
    char *listen, *user;
    uint64_t max_connections;
    char *tls_certificate, *tls_key, *abuse_signatures;
    struct isolation_settings isolation;
    struct session_settings sessions;
    struct tenant_defaults tenants;
    struct audit_settings audit;
    struct egress_settings egress;
    struct preview_settings previews;
    struct library_settings library;
    struct store_settings store;
    struct fleet_settings fleet;
    struct prices prices;
    struct oidc_settings oidc;
    struct vault_settings vault;
    struct trace_settings traces;
};

extern const struct schema config_schema;

void config_init(struct config *config);
/* What no single line can show. */
int config_check(const struct config *config, struct failure *failure);
/* All that is named must be among the images, once those are open. */
int config_check_images(const struct config *config, struct failure *failure);
