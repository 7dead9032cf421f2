/* Times a program on the host, from its fork to its exit.
 * Usage: time-program ROUNDS PROGRAM [ARGUMENT]... */
#include <err.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/meter.h"

/* For what the round before has left to the kernel's workers. */
#define SETTLE_US 200000

static char **command;

static void settle(void) {
    usleep(SETTLE_US);
}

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
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: time-program ROUNDS PROGRAM [ARGUMENT]...");
    command = argv + 2;
    print_result(meter_trial(&(struct trial){settle, run}, number_argument(argv[1])));
    return 0;
}
