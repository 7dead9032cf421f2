/* A file's name is bytes, and the API's are text. A byte that is not UTF-8 is shown as U+FFFD and
 * two hexadecimal digits, so that each name that is shown leads back to its own file. */
#pragma once

#include "lib/json.h"

json_t *name_to_text(const char *name);
/* These two give a name to free. */
char *name_from_text(const char *text);
char *name_from_code_page_437(const char *name);
