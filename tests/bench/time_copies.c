/* Times pauses and forks of a session that has written some memory, over HTTP, on the daemon's own
 * host, which has no pool. Prints a line of JSON for each round, in microseconds.
 * Usage: time-copies ROUNDS SIZE FURTHER_CHILDREN COMMAND
 *
 * COMMAND does the writing. With no further children, it only pauses. */
#include <err.h>

#include "lib/clock.h"
#include "tests/bench/api.h"
#include "tests/bench/meter.h"

static void delete_session(const json_t *session) {
    call("DELETE", NULL, "/v1/sessions/%s", json_get_string(session, "id"));
}

static int64_t time_step(const json_t *session, const char *step, json_t *body) {
    await_quiet_host();
    uint64_t began = monotonic_now();
    AUTO_JSON json_t *reply =
        call("POST", body, "/v1/sessions/%s/%s", json_get_string(session, "id"), step);
    int64_t took = (int64_t)(monotonic_now() - began);
    const json_t *children = json_object_get(reply, "items");
    for (size_t i = 0; i < json_array_size(children); i++)
        delete_session(json_array_get(children, i));
    return took;
}

static void note(json_t *times, const char *step, int64_t time) {
    json_object_set_new(times, step, json_integer(time));
}

static void time_forks(const json_t *session, int64_t further, json_t *times) {
    note(times, "fork", time_step(session, "fork", NULL));
    int64_t again = time_step(session, "fork", NULL),
            several =
                time_step(session, "fork", json_pack("{s:I}", "count", (json_int_t)further + 1));
    note(times, "fork_again", again);
    note(times, "further_child", (several - again) / further);
}

static void run_round(const char *size, int64_t further, const char *command) {
    json_t *times = json_object();
    await_quiet_host();
    uint64_t began = monotonic_now();
    AUTO_JSON json_t *session =
        call("POST", json_pack("{s:s, s:i}", "size", size, "timeout_s", 86400), "/v1/sessions");
    note(times, "restore", (int64_t)(monotonic_now() - began));
    const char *id = json_get_string(session, "id");
    run_in(id, json_pack("{s:s, s:s}", "command", command, "user", "root"));

    if (further > 0)
        time_forks(session, further, times);
    note(times, "pause", time_step(session, "pause", NULL));
    json_decref(call("POST", NULL, "/v1/sessions/%s/resume", id));
    note(times, "pause_and_store", time_step(session, "pause", json_pack("{s:b}", "store", true)));
    print_result(times);
    delete_session(session);
}

int main(int argc, char **argv) {
    if (argc != 5)
        errx(EXIT_FAILURE, "usage: time-copies ROUNDS SIZE FURTHER_CHILDREN COMMAND");
    for (uint64_t rounds = number_argument(argv[1]); rounds > 0; rounds--)
        run_round(argv[2], (int64_t)number_argument(argv[3]), argv[4]);
    return 0;
}
