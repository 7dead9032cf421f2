/* The SRV and TXT records in a name server's answer. */
#pragma once

#include "lib/json.h"

/* An array with each one's data, written afresh and in hexadecimal. A name that is not plain is
 * left out, and so is all past a few KiB. `ret_target`, to free, is the first host that they name.
 */
json_t *records_read_srv(const unsigned char *answer, int size, char **ret_target);
json_t *records_read_txt(const unsigned char *answer, int size);
