/* Credentials for S3, kept fresh: from the file that the settings name, or else from the first of
 * AWS's usual sources that is there. All of this blocks, and may be called from any thread. */
#pragma once

#include <stdint.h>

#include "lib/failure.h"

struct credentials {
    char access_key[129], secret_key[129], session_token[8192];
    uint64_t expires; /* wall clock; zero if that is not known */
};

/* Fails with -EHOSTUNREACH, as a store that does not work. */
int credentials_get(struct credentials *ret_credentials, struct failure *failure);
/* S3 has refused these, so their source is asked again. */
void credentials_doubt(const struct credentials *refused);

/* A file in AWS's format. With no profile, its first counts. */
int credentials_read_file(const char *path, const char *profile,
                          struct credentials *ret_credentials, struct failure *failure);
