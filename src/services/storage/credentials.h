/* Credentials for S3, kept fresh: from the file that the settings name, or else from the first of
 * AWS's usual sources that is there. All of this blocks, and may be called from any thread. */
#pragma once

#include <stdint.h>

#include "services/storage/aws_roles.h"

/* At the start, while the file may be root's alone. */
int credentials_use_file(const char *path, struct failure *failure);
/* Fails with -EHOSTUNREACH, as a store that does not work. */
int credentials_get(struct credentials *ret_credentials, struct failure *failure);
/* S3 has refused these, so their source is asked again. */
void credentials_doubt(const struct credentials *refused);

/* A file in AWS's format. With no profile, its first counts. */
int credentials_read_file(const char *path, const char *profile,
                          struct credentials *ret_credentials, struct failure *failure);
