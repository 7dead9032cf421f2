/* The little that is needed of AWS's queries and of its XML. */
#pragma once

#include "lib/buffer.h"

/* The text of the next element of that name, which it ends in place; or NULL. */
char *xml_take(char **rest, const char *name);
/* Adds a parameter to a query or a form. */
void query_add(struct buffer *query, const char *name, const char *value);
