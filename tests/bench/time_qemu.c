/* Times QEMU with our kernel, image and agent, from its fork to the exit of `true` in the guest.
 * Usage: time-qemu cold|restore ROUNDS QEMU..., or: time-qemu save WARM_UP QEMU...
 *
 * QEMU's disk is the file "disk" in the working folder, which starts each round as a copy of
 * "disk.base". Saving runs the execs in the JSON array WARM_UP, and writes that and "state". */
#include <err.h>
#include <stdlib.h>

#include "lib/program.h"
#include "lib/text.h"
#include "tests/bench/guest.h"
#include "tests/bench/meter.h"
#include "tests/bench/qemu.h"

static char **command;

static void copy_disk(const char *from, const char *to) {
    struct failure failure;
    AUTO_BUFFER struct buffer output = {0};
    if (program_capture((const char *[]){"/bin/cp", from, to, NULL}, &output, &failure) < 0)
        errx(EXIT_FAILURE, "%s", failure.text);
}

static void prepare(void) {
    copy_disk("disk.base", "disk");
    let_host_settle();
}

static void run_true(void) {
    guest_repair(qemu_dial);
    guest_run_true(qemu_dial);
}

static void boot(void) {
    qemu_boot(command);
    run_true();
}

static void restore(void) {
    qemu_restore(command, "state");
    run_true();
}

static void save(const char *warm_up) {

    prepare();
    boot();
    guest_warm_up(qemu_dial, warm_up);
    let_host_settle();
    qemu_save("state");
    qemu_kill();
    copy_disk("disk", "disk.base");
}

int main(int argc, char **argv) {
    if (argc < 4)
        errx(EXIT_FAILURE, "usage: time-qemu cold|restore|save ROUNDS|WARM_UP QEMU...");
    command = argv + 3;
    const struct trial trial = {prepare, equal(argv[1], "cold") ? boot : restore, qemu_kill};
    if (equal(argv[1], "save"))
        save(argv[2]);
    else
        print_result(meter_trial(&trial, number_argument(argv[2])));
    return 0;
}
