/* Times pauses and forks of a session that has written some memory, over HTTP, on the daemon's own
 * host, which has no pool. Prints a line of JSON for each round, in microseconds.
 * Usage: time-copies ROUNDS SIZE WRITTEN_MIB */
#include <err.h>

#include "lib/clock.h"
#include "lib/text.h"
#include "tests/bench/api.h"

#define FURTHER_CHILDREN 4

static void delete_session(const json_t *session) {
    call("DELETE", NULL, "/v1/sessions/%s", json_get_string(session, "id"));
}

static uint64_t time_step(const json_t *session, const char *step, json_t *body) {
    await_quiet_host();
    uint64_t began = monotonic_now();
    AUTO_JSON json_t *reply =
        call("POST", body, "/v1/sessions/%s/%s", json_get_string(session, "id"), step);
    uint64_t took = monotonic_now() - began;
    const json_t *children = json_object_get(reply, "items");
    for (size_t i = 0; i < json_array_size(children); i++)
        delete_session(json_array_get(children, i));
    return took;
}

static uint64_t time_pause(const json_t *session, bool stores) {
    await_quiet_host();
    uint64_t began = monotonic_now();
    json_decref(call("POST", json_pack("{s:b}", "store", stores), "/v1/sessions/%s/pause",
                     json_get_string(session, "id")));
    return monotonic_now() - began;
}

static void run_round(const char *size, const char *written_mib) {
    await_quiet_host();
    uint64_t began = monotonic_now();
    AUTO_JSON json_t *session =
        call("POST", json_pack("{s:s, s:i}", "size", size, "timeout_s", 86400), "/v1/sessions");
    uint64_t restore = monotonic_now() - began;
    const char *id = json_get_string(session, "id");
    run_in(id, json_pack("{s:s++}", "command", "head -c ", written_mib,
                         "M /dev/urandom > /dev/shm/written"));

    uint64_t fork = time_step(session, "fork", NULL), again = time_step(session, "fork", NULL);
    uint64_t several =
        time_step(session, "fork", json_pack("{s:i}", "count", 1 + FURTHER_CHILDREN));
    uint64_t pause = time_pause(session, false);
    json_decref(call("POST", NULL, "/v1/sessions/%s/resume", id));
    uint64_t store = time_pause(session, true);
    printf("{\"restore\": %lu, \"fork\": %lu, \"fork_again\": %lu, \"further_child\": %ld, "
           "\"pause\": %lu, \"pause_and_store\": %lu}\n",
           restore, fork, again, (int64_t)(several - again) / FURTHER_CHILDREN, pause, store);
    delete_session(session);
}

int main(int argc, char **argv) {
    uint64_t rounds;
    if (argc != 4 || !parse_number(argv[1], 10, &rounds))
        errx(EXIT_FAILURE, "usage: time-copies ROUNDS SIZE WRITTEN_MIB");
    while (rounds-- > 0)
        run_round(argv[2], argv[3]);
    return 0;
}
