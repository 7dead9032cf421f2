/* TLS, for the hosts that get a secret: as a server towards the guest, under an authority that is
 * this session's and its copies', and as a verifying client towards the host. Nothing is made until
 * it is needed. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

/* Its name and key follow from this, so that a resumed or a forked guest still trusts it. */
void authority_seed(const char *text);
/* In PEM. NULL on failure. */
const char *authority_certificate(void);
bool authority_exists(void);
/* Takes a file with the roots that upstream servers must chain to. */
void authority_trust(int roots);

/* Both give NULL on failure, and offer HTTP/1.1 alone. */
SSL *tls_serve(int socket, const char *host);
SSL *tls_call(int socket, const char *host);
