/* mayflyd: the core. It starts as root, starts the launcher, opens what only root can, and gives
 * root up before it serves anything. */
#include <getopt.h>
#include <signal.h>
#include <sys/stat.h>

#include "api/auth.h"
#include "api/routes.h"
#include "api/server.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "base/workers.h"
#include "daemon/check.h"
#include "daemon/privileges.h"
#include "isolation/folder.h"
#include "session/create.h"
#include "session/pool.h"
#include "session/records.h"
#include "store/idempotency.h"

#define DEFAULT_CONFIG "/etc/mayfly/mayfly.conf"
#define EXIT_USAGE 2
#define HOUSEKEEPING_PERIOD HOUR
#define STOP_POLL (10 * MILLISECOND)
#define STOP_PATIENCE (20 * SECOND)

static const char usage[] =
    "Usage: mayflyd [--config FILE]... [--check | --print-config]\n"
    "\n"
    "Runs untrusted code in one-use microVMs, and serves the REST API. Start it as root.\n"
    "\n"
    "  --config FILE    read FILE, not " DEFAULT_CONFIG "; each lies over the one before\n"
    "  --check          test the host and the config, print each finding with its fix, and exit\n"
    "  --print-config   check the config, print every key's value, and exit\n"
    "  --version\n";

static struct config config;
static int listener;
static uint64_t stop_deadline;

static void forget_old_consoles(struct job *job) {
    consoles_forget_old();
}

static void keep_house(struct timer *timer);

static void plan_housekeeping(struct job *job) {
    static struct timer timer;
    timer_start(&timer, HOUSEKEEPING_PERIOD, keep_house);
}

static void keep_house(struct timer *timer) {
    static struct job job;
    records_forget_old();
    idempotency_forget_old();
    submit_long_job(&job, forget_old_consoles, plan_housekeeping);
}

/* Sessions outlive the daemon. Whatever is not a session's goes first. */
static void stop_when_tidy(struct timer *timer) {
    if ((sandboxes_count() == sessions_live_count() && database_is_idle()) ||
        monotonic_now() >= stop_deadline) {
        log_info("stopped; %zu sessions live on", sessions_live_count());
        sd_event_exit(loop(), EXIT_SUCCESS);
    } else {
        timer_start(timer, STOP_POLL, stop_when_tidy);
    }
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *signal,
                          void *userdata) {
    static struct timer timer;
    stop_deadline = stop_deadline ?: monotonic_now() + STOP_PATIENCE;
    sessions_stop_admitting();
    stop_when_tidy(&timer);
    return 0;
}

static int watch_signals(struct failure *failure) {
    static const int signals[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        int result = sd_event_add_signal(loop(), NULL, signals[i] | SD_EVENT_SIGNAL_PROCMASK,
                                         on_stop_signal, NULL);
        if (result < 0)
            return fail_because(failure, result, "cannot watch for signals");
    }
    return 0;
}

static void on_recovered(const struct failure *recovery) {
    struct failure failure = recovery ? *recovery : (struct failure){0};
    if (recovery || pools_start(&config.sessions, &failure) < 0 ||
        server_start(listener, config.max_connections, routes_dispatch, &failure) < 0) {
        log_error("%s", failure.text);
        sd_event_exit(loop(), EXIT_FAILURE);
        return;
    }
    keep_house(NULL);
    bool fell_back = equal(config.isolation.kind, "auto") && !equal(isolation_name(), "kvm");
    log_message(fell_back ? LEVEL_WARNING : LEVEL_INFO, "sessions use %s isolation, since %s",
                isolation_name(), isolation_reason());
    log_info("mayfly " MAYFLY_VERSION " listens on %s", config.listen);
}

static int start_as_root(struct failure *failure) {
    struct core_user user;
    if (core_user_find(&config, &user, failure) < 0 || require_host(&config, failure) < 0 ||
        enter_state_dir(config.isolation.state_dir, &user, failure) < 0 ||
        config_load_images(&config, failure) < 0 || isolation_open(&config.isolation, failure) < 0)
        return failure->error;
    listener = listen_on(config.listen, failure);
    return listener < 0 ? listener : drop_privileges(&user, failure);
}

static int start_as_core(struct failure *failure) {
    int result = loop_init();
    if (result < 0)
        return fail_because(failure, result, "cannot make the event loop");
    /* Before any thread starts, so that all of them block the signals. */
    if (watch_signals(failure) < 0)
        return failure->error;
    result = shared_workers_start();
    if (result < 0)
        return fail_because(failure, result, "cannot start the workers");
    /* SQLite opens its files by their whole paths. */
    if (access(config.isolation.state_dir, X_OK) < 0)
        return fail_errno(failure, "state_dir: let the user %s through every folder above %s",
                          config.user, config.isolation.state_dir);
    if (auth_load_token("admin.token", failure) < 0 || database_open("mayfly.db", failure) < 0 ||
        isolation_start(failure) < 0)
        return failure->error;
    sessions_configure(&config.sessions, config.isolation.host);
    records_recover(on_recovered);
    return 0;
}

static _Noreturn void leave(const struct failure *failure) {
    log_error("%s", failure->text);
    exit(EXIT_FAILURE);
}

/* Returns the option that asks for something other than serving, or zero. */
static int read_arguments(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
        {"print-config", no_argument, NULL, 'p'}, {"version", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    struct failure failure;
    bool has_config = false;
    int task = 0;
    for (int option;
         (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1 || optind < argc;) {
        if (option == 'c') {
            has_config = true;
            if (config_read(&config, optarg, &failure) < 0)
                leave(&failure);
        } else if (option == 'p' || option == 'k') {
            task = option;
        } else {
            bool was_asked = option == 'v' || option == 'h';
            fputs(option == 'v' ? "mayflyd " MAYFLY_VERSION "\n" : usage,
                  was_asked ? stdout : stderr);
            exit(was_asked ? EXIT_SUCCESS : EXIT_USAGE);
        }
    }
    if ((!has_config && access(DEFAULT_CONFIG, F_OK) == 0 &&
         config_read(&config, DEFAULT_CONFIG, &failure) < 0) ||
        config_check(&config, &failure) < 0)
        leave(&failure);
    return task;
}

int main(int argc, char **argv) {
    json_setup();
    config_init(&config);
    int task = read_arguments(argc, argv);
    if (task == 'k')
        return check_host(&config) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (task == 'p') {
        config_print(&config, stdout);
        return EXIT_SUCCESS;
    }

    umask(077);
    signal(SIGPIPE, SIG_IGN);
    struct failure failure;
    if (start_as_root(&failure) < 0 || start_as_core(&failure) < 0)
        leave(&failure);
    /* Workers may be in the middle of a job, so no exit handler may pull a library from under them.
     */
    _exit(sd_event_loop(loop()) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
