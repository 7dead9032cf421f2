/* Times Firecracker with our kernel, image and agent, up to the exit of `true` in the guest.
 * Usage: time-firecracker cold|restore|life|burst COUNT, or: time-firecracker save WARM_UP
 *
 * firecracker.h says what the working folder holds. Saving runs the execs in the JSON array
 * WARM_UP first. */
#include <err.h>
#include <stdlib.h>

#include "lib/text.h"
#include "tests/bench/firecracker.h"
#include "tests/bench/guest.h"
#include "tests/bench/meter.h"

static void prepare(void) {
    firecracker_prepare();
    let_host_settle();
}

static void run_true(void) {
    guest_ask(firecracker_dial, guest_repair_request(), -1);
    guest_run_true(firecracker_dial);
}

static void boot(void) {
    firecracker_boot(false);
    run_true();
}

static void restore(void) {
    firecracker_restore();
    run_true();
}

static void create(void) {
    firecracker_prepare();
    restore();
}

static void save(const char *warm_up) {
    firecracker_prepare();
    firecracker_boot(true);
    run_true();
    guest_warm_up(firecracker_dial, warm_up);
    let_host_settle();
    firecracker_save();
    firecracker_destroy();
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: time-firecracker cold|restore|life|burst|save COUNT|WARM_UP");
    const char *what = argv[1];
    const struct trial start = {prepare, equal(what, "cold") ? boot : restore, firecracker_destroy},
                       life = {let_host_settle, create, firecracker_destroy};
    if (equal(what, "save"))
        save(argv[2]);
    else
        print_result(equal(what, "life")    ? meter_lives(&life, number_argument(argv[2]))
                     : equal(what, "burst") ? meter_burst(&life, number_argument(argv[2]))
                                            : meter_trial(&start, number_argument(argv[2])));
    return 0;
}
