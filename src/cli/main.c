/* mayfly: the command line client of the API. */
#include <curl/curl.h>
#include <signal.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/admin.h"
#include "cli/audit.h"
#include "cli/image.h"
#include "cli/run.h"

static const char usage[] =
    "Usage: mayfly COMMAND [OPTION]...\n"
    "\n"
    "  run      run one program in a new session\n"
    "  image    build, import and publish images\n"
    "  volume   store a tenant's read-only volumes\n"
    "  tenant   make tenants, and set their policies\n"
    "  token    make and revoke tokens\n"
    "  secret   store a tenant's secrets\n"
    "  audit    search the audit, or verify it\n"
    "  host     show the host, drain it, or cut its egress\n"
    "\n"
    "`mayfly COMMAND --help` says more. MAYFLY_URL and MAYFLY_TOKEN say where the daemon is and\n"
    "who you are; root on the daemon's host needs neither. MAYFLY_CA_FILE names the\n"
    "certificates to trust, in place of the system's.\n";

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"run", command_run},      {"tenant", command_admin}, {"token", command_admin},
    {"secret", command_admin}, {"host", command_admin},   {"audit", command_audit},
    {"volume", command_admin}, {"image", command_image},
};

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    if (equal(name, "--help") || equal(name, "-h") || equal(name, "help")) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (equal(name, "--version")) {
        puts("mayfly " MAYFLY_VERSION);
        return EXIT_SUCCESS;
    }

    json_setup();
    curl_global_init(CURL_GLOBAL_DEFAULT);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (equal(name, commands[i].name))
            return commands[i].run(argc - 1, argv + 1);

    if (*name)
        log_error("there is no command \"%s\"", name);
    fputs(usage, stderr);
    return EXIT_MAYFLY_FAILED;
}
