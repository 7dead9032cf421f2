#include "cli/help.h"

#include "cli/commands.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

static const char *const variables[][2] = {
    {"MAYFLY_URL", "Where the daemon is. By default, as this host's config has it."},
    {"MAYFLY_TOKEN", "Who you are. By default this host's first admin token, which root can read."},
    {"MAYFLY_HOST",
     "In a fleet, the one host that lists, the audit and the host's verbs are about."},
    {"MAYFLY_CA_FILE", "The certificates to trust, in place of the system's."},
};

static const char statuses[] =
    "An id may be shortened to the first three or more characters after its hyphen.\n"
    "run, exec, shell and wait exit as their program did, or with 124 after a timeout.\n"
    "1 means that a check or an import has failed, and 125 that mayfly itself has.\n";

static int line_length(const char *text) {
    return (int)strcspn(text, "\n");
}

static const char *next_line(const char *text) {
    return strchr(text, '\n') ? strchr(text, '\n') + 1 : NULL;
}

static char *usage_of(const struct verb *verb) {
    return format_string("mayfly %s%s%s%s%s%s", verb->command, verb->name ? " " : "",
                         verb->name ?: "", verb->flags[0] ? " [OPTION]..." : "",
                         *verb->synopsis ? " " : "", verb->synopsis);
}

static char *spelling_of(const struct flag *flag) {
    char letter[] = {'-', flag->letter, ',', ' ', '\0'};
    return format_string("%s--%s%s%s", flag->letter ? letter : "", flag->name,
                         flag->value ? " " : "", flag->value ?: "");
}

void print_overview(FILE *file) {
    fputs("Usage: mayfly COMMAND [OPTION]... [ARGUMENT]...\n\n", file);
    FOR_EACH_VERB (verb)
        if (verb == verb_find(verb->command, NULL))
            fprintf(file, "  %-14s%.*s\n", verb->command, line_length(command_summary(verb)),
                    command_summary(verb));
    fputs("\n`mayfly COMMAND --help` says more, with examples. Each takes --json, for scripts.\n\n",
          file);
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        fprintf(file, "  %-16s%s\n", variables[i][0], variables[i][1]);
    fprintf(file, "\n%s", statuses);
}

static void print_verb(const struct verb *verb, bool has_common_flags, FILE *file) {
    AUTO_FREE char *usage = usage_of(verb);
    fprintf(file, "%s\n", usage);
    for (const char *line = verb->summary; line; line = next_line(line))
        fprintf(file, "    %.*s\n", line_length(line), line);
    const struct flag *flag;
    for (size_t i = 0; (flag = verb_flag(verb, i)) && (has_common_flags || flag != common_flags);
         i++) {
        AUTO_FREE char *spelling = spelling_of(flag);
        fprintf(file, "%s    %-25s %s\n", i ? "" : "\n", spelling, flag->help);
    }
    for (const char *line = verb->examples; line; line = next_line(line))
        fprintf(file, "%s    $ %.*s\n", line == verb->examples ? "\n" : "", line_length(line),
                line);
}

void print_help(const char *command, const char *name, FILE *file) {
    FOR_EACH_VERB (verb) {
        if (!equal(verb->command, command) || (name && !equal(verb->name, name)))
            continue;
        fputs(verb == verb_find(command, name) ? "Usage: " : "\n", file);
        print_verb(verb, name || !verb->name, file);
    }
}

/* Each line as a line of text, whatever it begins with. */
static void print_roff(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                             : *text == '\n' ? "\n\\&"
                                             : NULL;
        escape ? fputs(escape, stdout) : putchar(*text);
    }
    putchar('\n');
}

static void print_term(const char *term, const char *meaning) {
    puts(".TP\n.B");
    print_roff(term);
    print_roff(meaning);
}

static void print_flag(const struct flag *flag) {
    AUTO_FREE char *spelling = spelling_of(flag);
    print_term(spelling, flag->help);
}

void print_manual(void) {
    puts(".TH MAYFLY 1 \"\" \"mayfly " MAYFLY_VERSION "\"\n.SH NAME\n"
         "mayfly \\- run untrusted code in one-use microVMs\n.SH SYNOPSIS\n"
         ".B mayfly\n.IR COMMAND \" [\" OPTION \"]... [\" ARGUMENT ]...\n.SH DESCRIPTION\n"
         "A client of the API that\n.BR mayflyd (8)\nserves. Every command takes these options.");
    for (const struct flag *flag = common_flags; flag->name; flag++)
        print_flag(flag);
    puts(".SH COMMANDS");
    FOR_EACH_VERB (verb) {
        AUTO_FREE char *usage = usage_of(verb);
        puts(".SS");
        print_roff(usage);
        print_roff(verb->summary);
        for (size_t i = 0; verb_flag(verb, i) != common_flags; i++)
            print_flag(verb_flag(verb, i));
        puts(".IP\n.EX");
        print_roff(verb->examples);
        puts(".EE");
    }
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        print_term(variables[i][0], variables[i][1]);
    puts(".SH EXIT STATUS");
    print_roff(statuses);
    puts(".SH SEE ALSO\n.BR mayflyd (8),\n.BR mayfly.conf (5)");
}
