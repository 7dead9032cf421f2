/* mayfly-probe: what `mayfly doctor` runs in a guest. */
#include <stdio.h>
#include <stdlib.h>

#include "guest/probe/probe.h"
#include "lib/clock.h"
#include "lib/text.h"

int main(int argc, char **argv) {
    uint64_t pid;
    if (argc == 2 && equal(argv[1], "hold"))
        return vectors_hold();
    if (argc == 3 && equal(argv[1], "check") && parse_number(argv[2], 10, &pid))
        return vectors_check((pid_t)pid);
    if (argc == 2 && equal(argv[1], "cpus"))
        return cpus_check();
    if (argc == 2 && equal(argv[1], "time"))
        return printf("%s", format_exact_time(wall_now()).text) < 0;
    puts("Usage: mayfly-probe hold | check PID | cpus | time");
    return EXIT_FAILURE;
}
