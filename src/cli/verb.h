/* What `mayfly` can do. Tables say what each verb takes, and its parsing, help, manual page and
 * completion all follow from them. */
#pragma once

#include <limits.h>

#include "cli/client.h"

/* As env and timeout do: these tell mayfly's own failures from a command's. */
#define EXIT_TIMED_OUT 124
#define EXIT_MAYFLY_FAILED 125

#define ANY_NUMBER INT_MAX
#define FLAG_TABLES_MAX 3

/* A table of these ends with one that has no name. */
struct flag {
    const char *name;
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
    char letter;
};

struct invocation {
    struct client client;
    char **arguments; /* ends with NULL */
    json_t *options;  /* each name's values, in an array */
    bool wants_json;
};

/* A table of these ends with one that has no command. */
struct verb {
    const char *command;
    const char *name; /* NULL if the command has no others. Its first is the one to assume */
    const char *synopsis, *summary;
    const char *examples; /* one on each line */
    int least, most;      /* arguments */
    /* Returns the exit status, or a negative errno. */
    int (*run)(struct invocation *invocation, struct failure *failure);
    const struct flag *flags[FLAG_TABLES_MAX];
    int program_at;    /* from this argument on, counted from one, nothing is an option of ours */
    bool opens_client; /* by itself, since it has something to say without a token too */
};

#define DURATION_FORM "seconds above zero, or a time such as 90s, 5m, 1h30m or 7d"
bool parse_duration(const char *text, uint64_t *ret_seconds);

/* Those that every verb takes. */
extern const struct flag common_flags[];

/* Every flag of the verb, then NULL. */
const struct flag *verb_flag(const struct verb *verb, size_t index);
/* `argv[0]` is the verb's last word. Returns 1 if help was asked for. */
int verb_read_arguments(const struct verb *verb, int argc, char **argv,
                        struct invocation *invocation, struct failure *failure);

/* The last that was given, or NULL. A switch gives an empty string. */
const char *option_of(const struct invocation *invocation, const char *name);
/* Leaves the value alone if the option is absent. */
int option_number(const struct invocation *invocation, const char *name, uint64_t *value,
                  struct failure *failure);
/* The same, in seconds, for a value such as 90, 90s, 5m, 1h30m or 7d. */
int option_seconds(const struct invocation *invocation, const char *name, uint64_t *seconds,
                   struct failure *failure);
/* The same, in MiB, for a value such as 512, 1536m or 16g. */
int option_mebibytes(const struct invocation *invocation, const char *name, uint64_t *value,
                     struct failure *failure);
/* An object, from options of the form NAME=VALUE. NULL on failure. */
json_t *option_pairs(const struct invocation *invocation, const char *name,
                     struct failure *failure);
/* Adds each value of those options, whose names are separated by spaces, to a path's query. */
void options_to_query(const struct invocation *invocation, const char *names, struct buffer *path);
