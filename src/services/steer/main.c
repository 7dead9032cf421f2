/* mayfly-steer: runs beside each HAProxy, and tells it which hosts there are and how much room they
 * have. */
#include <signal.h>
#include <stdlib.h>

#include "lib/config/ini_file.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"
#include "services/steer/servers.h"

#define PERIOD SECOND
#define EXIT_USAGE 2

static const char usage[] =
    "Usage: mayfly-steer CONFIG SOCKET\n"
    "\n"
    "Keeps the servers of the HAProxy whose admin socket is SOCKET in step with the fleet.\n"
    "Of the file CONFIG, it needs only [fleet]: etcd, name and the files for TLS.\n";

static const struct key keys[] = {FLEET_KEYS(0), {0}};
static const struct schema schema = {keys, (const struct family[]){{0}}, .is_partial = true};

static const char *socket_path;
static struct timer timer;

static void steer(struct timer *unused) {
    static struct failure last;
    struct failure failure;
    timer_start(&timer, PERIOD, steer);
    if (!members_are_known())
        return;
    if (servers_reconcile(socket_path, &failure) == 0)
        failure = (struct failure){0};
    else if (!equal(failure.text, last.text))
        log_warning("%s", failure.text);
    last = failure;
}

static int start(const char *config_path, struct failure *failure) {
    static struct fleet_settings settings;
    struct fleet_files files = {0};
    ini_file_init(&schema, &settings);
    if (ini_file_read(&schema, &settings, config_path, failure) < 0 ||
        fleet_files_read(&settings, false, &files, failure) < 0)
        return failure->error;
    fleet_adopt(&settings, &files);
    if (!fleet_is_on())
        return fail(failure, -EINVAL, "%s: set [fleet] etcd", config_path);
    int result = loop_init();
    return result < 0 ? fail_because(failure, result, "cannot make the event loop") : 0;
}

int main(int argc, char **argv) {
    struct failure failure;
    if (argc != 3) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    json_setup();
    signal(SIGPIPE, SIG_IGN);
    socket_path = argv[2];
    if (start(argv[1], &failure) < 0) {
        log_error("%s", failure.text);
        return EXIT_FAILURE;
    }
    members_start(NULL);
    timer_start(&timer, PERIOD / 10, steer);
    return sd_event_loop(loop()) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
