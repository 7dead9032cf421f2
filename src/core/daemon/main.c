/* mayflyd: the core. It starts as root, starts the launcher, opens what only root can, and gives
 * root up before it serves anything. */
#include <getopt.h>
#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "core/daemon/check.h"
#include "core/daemon/privileges.h"
#include "core/daemon/reload.h"
#include "core/db/audit_coalescing.h"
#include "core/db/connection.h"
#include "core/db/idempotency.h"
#include "core/db/journal.h"
#include "core/db/sealing.h"
#include "core/db/switches.h"
#include "core/events/delivery.h"
#include "core/events/lifecycle.h"
#include "core/fleet/audit_export.h"
#include "core/fleet/collection.h"
#include "core/fleet/host.h"
#include "core/fleet/membership.h"
#include "core/fleet/parking.h"
#include "core/http/preview/proxy.h"
#include "core/http/routes.h"
#include "core/http/server/tls.h"
#include "core/http/v1/checks.h"
#include "core/http/v1/console.h"
#include "core/http/v1/transfer.h"
#include "core/image/artifacts.h"
#include "core/image/image_removal.h"
#include "core/image/importer.h"
#include "core/image/volumes.h"
#include "core/outbound/outbound.h"
#include "core/sandbox/isolation.h"
#include "core/session/admission.h"
#include "core/session/adopt.h"
#include "core/session/events.h"
#include "core/session/monitor.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/broker.h"
#include "core/session/network/connector.h"
#include "core/session/network/network.h"
#include "core/session/network/vault_secrets.h"
#include "core/session/operation.h"
#include "core/session/pause.h"
#include "core/session/pool.h"
#include "core/session/records.h"
#include "core/session/writers.h"
#include "core/snapshot/garbage_collection.h"
#include "core/snapshot/index.h"
#include "core/storage/service.h"
#include "core/tenant/secret.h"
#include "core/tenant/token_records.h"
#include "core/tenant/webhook.h"
#include "core/usage/export.h"
#include "core/usage/table.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/log.h"
#include "lib/program.h"
#include "lib/syscall_filter.h"
#include "lib/text.h"

#define DEFAULT_CONFIG "/etc/mayfly/mayfly.conf"
#define EXIT_USAGE 2
#define HOUSEKEEPING_PERIOD HOUR
#define LAST_WORDS (200 * MILLISECOND)
#define STOP_POLL (10 * MILLISECOND)
#define STOP_PATIENCE (20 * SECOND)

static const char usage[] =
    "Usage: mayflyd [--config FILE]... [--check | --print-config | --print-routes]\n"
    "\n"
    "Runs untrusted code in one-use microVMs, and serves the REST API. Start it as root.\n"
    "\n"
    "  --config FILE    read FILE, not " DEFAULT_CONFIG "; a later one overrides an earlier\n"
    "  --check          test the host and the config, print each finding with its fix, and exit\n"
    "  --print-config   check the config, print every key's value, and exit\n"
    "  --print-routes   print the API's routes as JSON, and exit\n"
    "  --version\n";

static struct config config;
static int listener, preview_listener = -1;
static uint64_t started_at, stop_deadline;

static int remove_old_files(void *unused, struct failure *failure) {
    isolation_collect_files();
    return 0;
}

WAITS static void keep_house(void *unused) {
    do {
        records_forget_old();
        idempotency_forget_old();
        audit_prune();
        images_collect();
        volumes_collect();
        writers_review();
        collection_run();
        task_offload(submit_long_job, remove_old_files, NULL, IGNORED);
    } while (task_sleep(HOUSEKEEPING_PERIOD, IGNORED) == 0);
}

/* Sessions outlive the daemon. Whatever is not a session's goes first. */
static void stop_when_tidy(struct timer *timer) {
    /* A paused session that is left in memory would not outlast a reboot. */
    if (sessions_are_being_stored() && stop_deadline < monotonic_now() + STOP_PATIENCE / 2) {
        stop_deadline = monotonic_now() + STOP_PATIENCE;
        sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%lu", 2 * STOP_PATIENCE);
    }
    /* Their clients are told how to go on, which takes a few turns of the loop. */
    if (operations_count() == 0 && monotonic_now() < stop_deadline &&
        sessions_interrupt_requests()) {
        timer_start(timer, LAST_WORDS, stop_when_tidy);
        return;
    }
    audit_flush_coalesced(NULL);
    size_t needed = imports_count();
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        needed += session->sandbox != NULL;
    if ((sandboxes_count() == needed && operations_count() == 0 && database_is_idle() &&
         journal_is_idle() && trace_export_finish() &&
         (!fleet_is_on() || (audit_export_finish() && usage_export_finish()))) ||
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
    sd_notify(false, "STOPPING=1");
    admission_stop();
    membership_report();
    records_meter(NULL, 0);
    sessions_store_paused();
    pools_review();
    stop_when_tidy(&timer);
    return 0;
}

static int on_reload_signal(sd_event_source *source, const struct signalfd_siginfo *signal,
                            void *userdata) {
    reload(&config);
    return 0;
}

static int watch_signals(struct failure *failure) {
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        int result =
            sd_event_add_signal(loop(), NULL, signals[i] | SD_EVENT_SIGNAL_PROCMASK,
                                signals[i] == SIGHUP ? on_reload_signal : on_stop_signal, NULL);
        if (result < 0)
            return fail_because(failure, result, "cannot watch for signals");
    }
    return 0;
}

static void on_tokens_loaded(const struct failure *loading) {
    struct failure failure = loading ? *loading : (struct failure){0};
    if (loading || transfers_recover(&failure) < 0 || sessions_recover(&failure) < 0 ||
        monitor_start(&failure) < 0 || (fleet_is_on() && host_join_fleet(&failure) < 0) ||
        server_start(listener, config.max_connections, &route_handlers, &failure) < 0) {
        log_error("%s", failure.text);
        sd_event_exit(loop(), EXIT_FAILURE);
        return;
    }
    if (preview_listener >= 0)
        proxy_start(preview_listener);
    artifacts_sweep();
    pools_configure();
    task_start(keep_house, NULL);
    gc_scan_owners();
    usage_table_start();
    if (fleet_is_on())
        usage_export_start();
    lifecycle_start(started_at, deliveries_note_news);
    deliveries_start();
    vault_secrets_start();
    bool fell_back = equal(config.isolation.kind, "auto") && !equal(isolation->name, "kvm");
    log_message(fell_back ? LEVEL_WARNING : LEVEL_INFO, "sessions use %s isolation, since %s",
                isolation->name, isolation_reason());
    log_info("mayfly " MAYFLY_VERSION " listens on %s%s", config.listen,
             tls_is_on() ? ", with TLS" : "");
    sd_notifyf(false, "READY=1\nSTATUS=Serving on %s, with %s isolation", config.listen,
               isolation->name);
}

/* Sessions matter more than their previews, so the daemon starts all the same. */
static void listen_for_previews(void) {
    struct failure failure = {.text = "[previews] listen is empty"};
    if (*config.previews.listen &&
        (preview_listener = listen_on(config.previews.listen, &failure)) < 0)
        log_warning("there are no previews: [previews] %s", failure.text);
    previews_configure(&config.previews, preview_listener < 0 ? failure.text : NULL);
}

static int start_as_root(struct failure *failure) {
    struct core_user user;
    struct named_files files = {0};
    if (core_user_find(&config, &user, failure) < 0 ||
        named_files_read(&config, &files, failure) < 0 || require_host(&config, failure) < 0 ||
        enter_state_dir(config.isolation.state_dir, &user, failure) < 0 ||
        images_load(config.isolation.images_dir, failure) < 0 ||
        config_check_images(&config, failure) < 0 ||
        isolation_open(&config.isolation, failure) < 0 ||
        storage_open(&config.store, user.uid, user.gid, failure) < 0)
        return failure->error;
    named_files_adopt(&config, &files);
    console_load();
    listener = listen_on(config.listen, failure);
    listen_for_previews();
    return listener < 0 ? listener : drop_privileges(&user, failure);
}

/* With a new database, every session, image and volume would be swept away as a stray. The key is
 * made after the first one. */
static int require_database(struct failure *failure) {
    struct stat status;
    if (access(SEALING_KEY_FILE, F_OK) < 0 ||
        (stat(DATABASE_FILE, &status) == 0 && status.st_size > 0))
        return 0;
    return fail(failure, -ENOENT,
                DATABASE_FILE
                " is missing or empty. Put a backup in its place; or remove " SEALING_KEY_FILE
                " too, to start afresh and lose all sessions, imports and volumes");
}

static json_t *check_settings(void) {
    return recheck_host(&config);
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
    if (require_database(failure) < 0 || database_open(DATABASE_FILE, failure) < 0 ||
        (fleet_is_on() && host_load_fleet(failure) < 0) ||
        audit_start(&config.audit, tenant_charge_audit, failure) < 0 ||
        switches_load(failure) < 0 || tenants_load(&config.tenants, failure) < 0 ||
        library_load(&config.library, pools_configure, failure) < 0 || volumes_load(failure) < 0 ||
        index_load(failure) < 0 || storage_start(failure) < 0 || isolation_start(failure) < 0)
        return failure->error;
    if (sealing_open(SEALING_KEY_FILE, failure) < 0 || blocklist_load(failure) < 0 ||
        secrets_load(&config.egress.secrets_dir, networks_renew_secrets, failure) < 0 ||
        webhooks_load(delivery_note_change, failure) < 0)
        return failure->error;
    sessions_configure(&config.sessions);
    disk_set_reserve(&config.sessions.reserved_disk_bytes);
    storage_counters()->reserved_disk_bytes = config.sessions.reserved_disk_bytes;
    gc_configure(session_lives_anywhere);
    session_events_start();
    imports_configure(admission_spare_disk);
    checks_configure(check_settings);
    connector_start();
    broker_start();
    outbound_start();
    if (syscall_filter_install("accept4 listen ", (const unsigned[]){0}, failure) < 0)
        return failure->error;
    /* Under systemd's watchdog, a loop that hangs gets the daemon restarted. */
    sd_event_set_watchdog(loop(), true);
    tokens_load(ADMIN_TOKEN_FILE, on_tokens_loaded);
    return 0;
}

static _Noreturn void leave(const struct failure *failure) {
    log_error("%s", failure->text);
    exit(EXIT_FAILURE);
}

/* Returns the option that asks for something other than serving, or zero. */
static int read_arguments(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"check", no_argument, NULL, 'k'},
        {"print-config", no_argument, NULL, 'p'},
        {"version", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {"print-routes", no_argument, NULL, 'r'},
        {0},
    };
    struct failure failure;
    bool has_config = false;
    int task = 0;
    for (int option;
         (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1 || optind < argc;) {
        if (option == 'c') {
            has_config = true;
            if (config_add_file(&config, optarg, &failure) < 0)
                leave(&failure);
        } else if (option == 'p' || option == 'k' || option == 'r') {
            task = option;
        } else {
            bool was_asked = option == 'v' || option == 'h';
            fputs(option == 'v' ? "mayflyd " MAYFLY_VERSION "\n" : usage,
                  was_asked ? stdout : stderr);
            exit(was_asked ? EXIT_SUCCESS : EXIT_USAGE);
        }
    }
    AUTO_FREE char *own = installed_path(&DEFAULT_CONFIG[1]);
    const char *usual = access(own, F_OK) == 0 ? own : DEFAULT_CONFIG;
    if ((!has_config && access(usual, F_OK) == 0 &&
         config_add_file(&config, usual, &failure) < 0) ||
        config_check(&config, &failure) < 0)
        leave(&failure);
    return task;
}

int main(int argc, char **argv) {
    started_at = wall_now();
    json_setup();
    config_init(&config);
    int task = read_arguments(argc, argv);
    if (task == 'k')
        return check_host(&config) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (task == 'r')
        return json_dumpf(routes_describe(), stdout, JSON_INDENT(2)) < 0 || puts("") < 0;
    if (task == 'p') {
        ini_file_print(&config_schema, &config, stdout);
        return EXIT_SUCCESS;
    }

    umask(077);
    cautious_now();
    signal(SIGPIPE, SIG_IGN);
    struct failure failure;
    if (start_as_root(&failure) < 0 || start_as_core(&failure) < 0)
        leave(&failure);
    /* Workers may be in the middle of a job, so no exit handler may pull a library from under them.
     */
    _exit(loop_run() == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
