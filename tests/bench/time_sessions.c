/* Times commands over HTTP, on the daemon's own host, from the first request to the command's exit.
 * Usage: time-sessions PATH ROUNDS [EXEC]
 *
 * PATH is "live", for one session that runs them all; "life" or "burst", as in meter.h; or else the
 * way in which each round's session must start. EXEC is a body in place of running `true`. */
#include <err.h>

#include "lib/text.h"
#include "tests/bench/api.h"
#include "tests/bench/meter.h"

static const char *path;
static const char *exec;
static _Thread_local json_t *session;

static void run_command(void) {
    run_in(json_get_string(session, "id"), exec_argument(exec));
}

static void create_and_run(void) {
    session = create_session(NULL);
    run_command();
}

static void delete_session(void) {
    json_decref(call("DELETE", NULL, "/v1/sessions/%s", json_get_string(session, "id")));
    json_decref(session);
}

/* The first one may have had to wait for its base snapshot. */
static void discard(void) {
    static bool is_first = true;
    const char *taken = json_get_string(json_object_get(session, "start"), "path");
    if (!is_first && !equal(taken, path))
        errx(EXIT_FAILURE, "a session took the path %s, and not %s", taken, path);
    is_first = false;
    delete_session();
}

int main(int argc, char **argv) {
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: time-sessions live|life|burst|pool|restore|cold ROUNDS [EXEC]");
    path = argv[1];
    exec = argv[3];
    const struct trial life = {await_quiet_host, create_and_run, delete_session};
    if (equal(path, "life") || equal(path, "burst")) {
        print_result(
            (equal(path, "life") ? meter_lives : meter_burst)(&life, number_argument(argv[2])));
        return 0;
    }
    const struct trial live = {await_quiet_host, run_command};
    const struct trial first = {await_quiet_host, create_and_run, discard};
    bool is_live = equal(path, "live");
    if (is_live)
        session = create_session(NULL);
    print_result(meter_trial(is_live ? &live : &first, number_argument(argv[2])));
    if (is_live)
        discard();
    return 0;
}
