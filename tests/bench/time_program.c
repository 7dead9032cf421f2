/* Times a program on the host, from its fork to its exit; or all the CPU that it costs.
 * Usage: time-program [--life] ROUNDS PROGRAM [ARGUMENT]..., or with --once in place of ROUNDS */
#include <err.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/text.h"
#include "tests/bench/meter.h"

static char **command;

static void run(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        execv(command[0], command);
        _exit(EXIT_FAILURE);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
        errx(EXIT_FAILURE, "%s failed", command[0]);
}

int main(int argc, char **argv) {
    bool is_life = equal(argv[1], "--life");
    argv += is_life;
    if (argc - is_life < 3)
        errx(EXIT_FAILURE, "usage: time-program [--life] ROUNDS PROGRAM [ARGUMENT]...");
    command = argv + 2;
    if (equal(argv[1], "--once")) {
        print_result(meter_once(&(struct trial){.run = run}));
        return 0;
    }
    print_result((is_life ? meter_lives : meter_trial)(&(struct trial){let_host_settle, run},
                                                       number_argument(argv[1])));
    return 0;
}
