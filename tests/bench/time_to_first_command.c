/* Times a session from the request that creates it to the exit of its first command, over HTTP, on
 * the daemon's own host. Prints a line of JSON for each round, and leaves the last session alive.
 * Usage: time-to-first-command ROUNDS [EXEC], where EXEC is a body in place of running `true`. */
#include <err.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "tests/bench/api.h"

struct counters {
    json_int_t exits, faults;
};

static json_int_t number_after(const char *path, const char *label) {
    static char text[16384];
    read_text(AT_FDCWD, path, text, sizeof text);
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

/* Both are of the whole host. KVM sums the exits of the VMs that exist. */
static struct counters read_counters(void) {
    return (struct counters){number_after("/sys/kernel/debug/kvm/exits", ""),
                             number_after("/proc/vmstat", "\npgfault ")};
}

static void run_round(json_t *command, bool is_last) {
    await_quiet_host();
    struct counters before = read_counters();

    uint64_t began = monotonic_now();
    AUTO_JSON json_t *session = call("POST", NULL, "/v1/sessions");
    run_in(json_get_string(session, "id"), json_incref(command));
    uint64_t took = monotonic_now() - began;

    struct counters after = read_counters();
    printf("{\"path\": \"%s\", \"us\": %lu, \"exits\": %lld, \"faults\": %lld, \"id\": \"%s\"}\n",
           json_get_string(json_object_get(session, "start"), "path"), took,
           after.exits - before.exits, after.faults - before.faults,
           json_get_string(session, "id"));
    if (!is_last)
        call("DELETE", NULL, "/v1/sessions/%s", json_get_string(session, "id"));
}

int main(int argc, char **argv) {
    uint64_t rounds;
    if (argc < 2 || !parse_number(argv[1], 10, &rounds))
        errx(EXIT_FAILURE, "usage: time-to-first-command ROUNDS [EXEC]");
    AUTO_JSON json_t *command =
        argc > 2 ? json_loads(argv[2], 0, NULL) : json_pack("{s:[s]}", "argv", "true");
    for (uint64_t round = 1; round <= rounds; round++)
        run_round(command, round == rounds);
    return 0;
}
