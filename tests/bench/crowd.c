/* Works on many sessions, one after the other, over HTTP. Any failure ends it.
 * Usage: crowd add|visit COUNT [EXEC [CREATE]]
 *
 * It runs EXEC, or else `true`, in that many new sessions, or in that many of those that exist.
 * CREATE is a body for the new ones. */
#include <err.h>

#include "lib/clock.h"
#include "lib/text.h"
#include "tests/bench/api.h"
#include "tests/bench/meter.h"

int main(int argc, char **argv) {
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: crowd add|visit COUNT [EXEC [CREATE]]");
    uint64_t count = number_argument(argv[2]);
    AUTO_JSON json_t *command = exec_argument(argv[3]);
    AUTO_JSON json_t *page =
        equal(argv[1], "visit") ? call("GET", NULL, "/v1/sessions?limit=%lu", count) : NULL;
    const json_t *sessions = json_object_get(page, "items");
    if (page && json_array_size(sessions) < count)
        errx(EXIT_FAILURE, "there are only %zu sessions", json_array_size(sessions));

    json_t *times = json_array();
    for (size_t i = 0; i < count; i++) {
        if (!page)
            await_quiet_host();
        uint64_t began = monotonic_now();
        AUTO_JSON json_t *session = page ? json_incref(json_array_get(sessions, i))
                                         : create_session(argc > 4 ? argv[4] : NULL);
        run_in(json_get_string(session, "id"), json_incref(command));
        json_array_append_new(times, json_integer((json_int_t)(monotonic_now() - began)));
    }
    print_result(json_pack("{s:o}", "us", times));
    return 0;
}
