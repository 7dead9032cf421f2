/* For the verbs that are one or two calls of the API. */
#pragma once

#include "cli/verb.h"

/* A file as people save it, or with "-" standard input. NULL on failure. */
json_t *read_json_file(const char *path, struct failure *failure);
/* Likewise, for its bytes. */
FILE *open_upload(const char *path, struct failure *failure);

/* The path has a * for each of the first arguments. `ret_reply` may be NULL. */
int call_with_arguments(struct invocation *invocation, struct api_call call, json_t **ret_reply,
                        struct failure *failure);
/* The same; and a reply, if there is one, is printed. */
int call_and_print(struct invocation *invocation, const char *method, const char *pattern,
                   const json_t *body, struct failure *failure);
/* The same, with a file as the body. */
int upload_and_print(struct invocation *invocation, const char *pattern, const char *path,
                     struct failure *failure);
/* As a table of the members that `columns` names, separated by spaces; or as lines of JSON. */
int list_and_print(struct invocation *invocation, const char *pattern, const char *columns,
                   struct failure *failure);
/* That one member; or with --json, all. */
void print_made(const struct invocation *invocation, const json_t *made, const char *member);
