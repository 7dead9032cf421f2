/* mayfly: the command line client of the API. */
#include <signal.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/complete.h"
#include "cli/help.h"
#include "cli/ids.h"
#include "lib/log.h"
#include "lib/text.h"

/* `argv[0]` is the command. A word that is none of `snapshot`'s verbs is a session. */
static int run_command(int argc, char **argv) {
    const struct verb *first = verb_find(argv[0], NULL);
    const char *name = first->name && argc > 1 && argv[1][0] != '-' ? argv[1] : NULL;
    if (name && equal(first->synopsis, "SESSION") && !verb_find(argv[0], name))
        name = NULL;
    const struct verb *verb = verb_find(argv[0], name);
    if (!verb) {
        log_error("there is no command \"%s %s\"", argv[0], name);
        print_help(argv[0], NULL, stderr);
        return EXIT_MAYFLY_FAILED;
    }

    struct failure failure;
    struct invocation invocation = {0};
    int result = verb_read_arguments(verb, argc - !!name, argv + !!name, &invocation, &failure);
    if (result > 0) {
        print_help(argv[0], name ? verb->name : NULL, stdout);
        return EXIT_SUCCESS;
    }
    if (result == 0 && !verb->opens_client)
        result =
            client_open(&invocation.client, &failure) ?: ids_complete(verb, &invocation, &failure);
    result = result ?: verb->run(&invocation, &failure);
    if (result >= 0 && fflush(stdout) != 0)
        result = fail_errno(&failure, "cannot write the output");
    if (result >= 0)
        return result;
    log_error("%s", failure.text);
    return result == -EBADMSG ? EXIT_FAILURE : EXIT_MAYFLY_FAILED;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    json_setup();
    curl_global_init(CURL_GLOBAL_DEFAULT);
    signal(SIGPIPE, SIG_IGN);
    if (verb_find(name, NULL))
        return run_command(argc - 1, argv + 1);

    if (equal(name, "help") && argc > 2 && verb_find(argv[2], argv[3]))
        print_help(argv[2], argv[3] ? verb_find(argv[2], argv[3])->name : NULL, stdout);
    else if (equal(name, "--help") || equal(name, "-h") || equal(name, "help"))
        print_overview(stdout);
    else if (equal(name, "--version"))
        puts("mayfly " MAYFLY_VERSION);
    else if (equal(name, "--manual"))
        print_manual();
    else if (equal(name, "--complete"))
        print_completions(argc - 2, argv + 2);
    else {
        if (*name)
            log_error("there is no command \"%s\"", name);
        print_overview(stderr);
        return EXIT_MAYFLY_FAILED;
    }
    return EXIT_SUCCESS;
}
