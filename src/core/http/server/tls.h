/* The listener's certificate, which a reload can replace. libmicrohttpd's TLS is GnuTLS. */
#pragma once

#include <gnutls/abstract.h>
#include <stdbool.h>

#include "lib/failure.h"

#define TLS_PRIORITIES "SECURE128:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-SHA1"

struct tls_identity;

/* From two PEM files, which must belong together. NULL on failure. This blocks. */
struct tls_identity *tls_read(const char *section, const char *certificate, const char *key,
                              struct failure *failure);
void tls_free(struct tls_identity *identity);
/* Takes it, for all connections from now on. */
void tls_adopt(struct tls_identity *identity);
bool tls_is_on(void);

gnutls_certificate_retrieve_function2 tls_give_certificate;
