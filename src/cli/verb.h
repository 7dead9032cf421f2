/* The commands that are one or two calls of the API: a table says what each takes. */
#pragma once

#include "cli/client.h"

struct invocation {
    struct client client;
    char **arguments; /* ends with NULL */
    json_t *options;  /* each name's values, in an array */
    bool wants_json;
};

/* A table of these ends with one that has no command. */
struct verb {
    const char *command, *name;
    const char *synopsis, *summary;
    int least, most;     /* arguments */
    const char *options; /* the names of those that take a value, separated by spaces */
    int (*run)(struct invocation *invocation, struct failure *failure);
};

/* `argv[0]` is the command, whose first verb is the one to assume. Returns the exit status. */
int verbs_run(const struct verb *verbs, int argc, char **argv);

/* The last that was given, or NULL. */
const char *option_of(const struct invocation *invocation, const char *name);

/* A file as people save it, or with "-" standard input. NULL on failure. */
json_t *read_json_file(const char *path, struct failure *failure);
/* Likewise, for its bytes. */
FILE *open_upload(const char *path, struct failure *failure);

/* `pattern` has a * for each of the first arguments. A reply, if there is one, is printed. */
int call_and_print(struct invocation *invocation, const char *method, const char *pattern,
                   const json_t *body, struct failure *failure);
/* The same, with a file as the body. */
int upload_and_print(struct invocation *invocation, const char *pattern, const char *path,
                     struct failure *failure);
/* As a table of the members that `columns` names, separated by spaces; or as lines of JSON. */
int list_and_print(struct invocation *invocation, const char *pattern, const char *columns,
                   struct failure *failure);
