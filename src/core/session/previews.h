/* Previews: the ports of a session that browsers may reach. They are among its settings, by port,
 * and so go where it goes. A secret is a signature, and is not stored. */
#pragma once

#include "core/session/session.h"

#define PREVIEWS_MAX 64
/* In place of a port: all are public, as E2B has it. */
#define EVERY_PORT "*"

struct preview_settings {
    char *listen, *domain, *certificate, *key;
    uint64_t public_port; /* zero: that of `listen` */
    bool https;
};

/* `flaw` says why this host has no previews, or is NULL. */
void previews_configure(const struct preview_settings *settings, const char *flaw);
const struct preview_settings *preview_settings(void);
const char *previews_flaw(void);
bool previews_use_https(void);
/* With the port that browsers use, unless that is the usual one. A string to free. */
char *previews_authority(void);
/* Where a fleet's HAProxy reaches this host's proxy, by the URL of its API. NULL if it cannot. */
json_t *previews_url_in_fleet(const char *api_url);

/* Adds or renews one, in an operation of its own. It has "public", "expires_at", "token_id" and
 * "host_header". With NULL, it removes one, or fails with -ENOENT. */
WAITS int preview_put(struct session *session, const char *port, json_t *preview, const char *actor,
                      struct failure *failure);
/* With a secret for that token and time, unless it is public. */
json_t *preview_url(const struct session *session, unsigned port, const char *token_id,
                    uint64_t expires);

/* The preview that lets a visitor in now, who has shown `secret` or an empty string; and the token
 * that has made it. NULL if there is none. */
const json_t *preview_admit(const struct session *session, unsigned port, const char *secret,
                            struct token **ret_token);
