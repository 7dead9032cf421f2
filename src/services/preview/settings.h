/* What the core has told the proxy. */
#pragma once

#include <openssl/ssl.h>

#include "lib/json.h"

struct proxy_settings {
    char *domain;
    bool is_https; /* as browsers see it, which may be through another proxy */
    SSL_CTX *tls;  /* for new connections; or NULL */
};

extern struct proxy_settings settings;

/* Returns false, and changes nothing, if the certificate is no good. */
bool settings_adopt(const json_t *order);
