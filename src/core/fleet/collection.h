/* Once an hour, one host asks all what they hold. It deletes the images that none has used for
 * long, and takes the artifacts that none needs out of the store. */
#pragma once

#include "lib/json.h"

void collection_run(void);
/* This host's answer: each artifact that it holds, and for an image when it was last used. */
json_t *collection_answer(void);
