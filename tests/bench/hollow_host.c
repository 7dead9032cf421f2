/* A member of a fleet that has the daemon's own admission, keys, catalog and server, and no guests.
 * For each JSON order on its input it admits sessions for a while, and prints how long each took.
 */
#include <math.h>
#include <signal.h>

#include "core/daemon/config.h"
#include "core/daemon/privileges.h"
#include "core/daemon/reload.h"
#include "core/db/audit.h"
#include "core/db/connection.h"
#include "core/db/idempotency.h"
#include "core/db/sealing.h"
#include "core/db/switches.h"
#include "core/fleet/catalog.h"
#include "core/fleet/host.h"
#include "core/fleet/idempotency.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/quota_leases.h"
#include "core/http/routes.h"
#include "core/http/server/server.h"
#include "core/image/images.h"
#include "core/image/volumes.h"
#include "core/session/admission.h"
#include "core/storage/service.h"
#include "core/tenant/secret.h"
#include "core/tenant/token_records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/workers.h"
#include "tests/bench/meter.h"

#define WAITING_MAX 100
#define CONNECTIONS_MAX 512
#define ROOM 64

struct create {
    struct link link;
    struct tenant *tenant;
    struct key_claim *claim;
    uint64_t due;
};

static const struct resources each = {{1, 2, GIB, 0}};
static struct config config;
static struct timer arrival_timer;
static struct link live = LIST_INITIALIZER(live);
static size_t live_count, waiting;
static json_t *order, *outcome;
static uint64_t next_due, end;

static _Noreturn void leave(const struct failure *failure) {
    log_error("%s", failure->text);
    _exit(EXIT_FAILURE);
}

static void count(const char *name) {
    json_object_set_new(outcome, name, json_integer(json_get_integer(outcome, name) + 1));
}

static void report_if_over(void) {
    if (waiting > 0 || next_due < end)
        return;
    json_object_set_new(outcome, "live", json_integer((json_int_t)live_count));
    print_result(outcome);
    fflush(stdout);
}

static void finish(struct create *create) {
    idempotency_release(create->claim);
    waiting--;
    report_if_over();
}

static void refuse(struct create *create, const struct failure *failure) {
    count(failure->error == -EDQUOT ? "over_limit" : "failed");
    json_array_append_new(json_object_get(outcome, "refusals_us"),
                          json_integer((json_int_t)(monotonic_now() - create->due)));
    finish(create);
    free(create);
}

/* The oldest ends as each new one begins. */
static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct create *create = userdata;
    if (failure)
        leave(failure);
    json_array_append_new(json_object_get(outcome, "us"),
                          json_integer((json_int_t)(monotonic_now() - create->due)));
    list_append(&live, &create->link);
    if ((int64_t)++live_count > json_get_integer(order, "live")) {
        AUTO_FREE struct create *oldest = LIST_FIRST(&live, struct create, link);
        list_remove(&oldest->link);
        admission_release(oldest->tenant, &each);
        live_count--;
    }
    finish(create);
}

WAITS static void admit(void *userdata) {
    struct create *create = userdata;
    AUTO_RESERVATION struct reservation reservation = {0};
    struct failure failure;
    char key[33];
    random_id(key, sizeof key);
    if ((json_get_bool(order, "keyed") &&
         idempotency_claim(create->tenant->name, key, &(struct digest){0}, true, &create->claim,
                           &(json_t *){0}, &failure) < 0) ||
        admission_reserve(&reservation, create->tenant, &each, false, &failure) < 0) {
        refuse(create, &failure);
        return;
    }
    AUTO_JSON json_t *result = json_object();
    struct transaction *transaction = transaction_new();
    admission_take(create->tenant, &each);
    if (create->claim)
        idempotency_record(create->claim, result, transaction);
    transaction_commit(transaction, on_recorded, create);
}

/* The Nth is a 1/N as busy as the first, or nearly so. */
static struct tenant *choose_tenant(void) {
    AUTO_FREE char *name =
        format_string("t%d", (int)pow(json_get_number(order, "tenants", 0) + 1, drand48()));
    return tenant_find(name);
}

static void begin(uint64_t due) {
    struct create *create = NEW(struct create);
    *create = (struct create){.tenant = choose_tenant(), .due = due};
    waiting++;
    task_start(admit, create);
}

static uint64_t next_gap(void) {
    return (uint64_t)(-log(1 - drand48()) * SECOND / json_get_number(order, "per_s", 1));
}

/* They arrive by chance, and do not wait for each other. A time counts from when one was due. */
static void arrive(struct timer *timer) {
    waiting++;
    for (; next_due < end && next_due <= monotonic_now(); next_due += next_gap())
        if (waiting <= WAITING_MAX)
            begin(next_due);
        else
            count("failed");
    waiting--;
    uint64_t now = monotonic_now();
    if (next_due < end)
        timer_start(timer, MAX(next_due, now) - now, arrive);
    report_if_over();
}

static int on_order(sd_event_source *source, int fd, uint32_t events, void *unused) {
    json_decref(order);
    order = json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL);
    if (!order)
        _exit(EXIT_SUCCESS);
    outcome = json_pack("{s:[], s:[]}", "us", "refusals_us");
    end = monotonic_now() + json_get_duration(order, "seconds");
    next_due = monotonic_now() + next_gap();
    arrive(&arrival_timer);
    return 0;
}

/* It changes as often as a busy host's. */
static json_t *report(void) {
    return json_pack("{s:b, s:I}", "open", catalog_is_followed(), "room",
                     (json_int_t)(ROOM + monotonic_now() / SECOND % 16));
}

static bool give_up(void) {
    leave(&(struct failure){-EIO, "the others have found this host lost"});
}

static void ignore(void) {
}

static void ignore_tenant(const struct tenant *tenant) {
}

static void join(const struct failure *loading) {
    struct failure failure;
    int listener = listen_on(config.listen, &failure);
    if (loading || listener < 0 ||
        server_start(listener, CONNECTIONS_MAX, &route_handlers, &failure) < 0)
        leave(loading ?: &failure);
    json_t *record = json_pack("{s:s, s:s}", "id", storage_user(), "url", config.fleet.url);
    membership_start(&(struct membership){config.isolation.host, record, report, give_up});
    members_start(NULL);
    ownerships_start();
    keys_start();
    quota_leases_start();
    catalog_start(ignore);
    sd_event_add_io(loop(), NULL, STDIN_FILENO, EPOLLIN, on_order, NULL);
}

int main(int argc, char **argv) {
    struct failure failure = {-EINVAL, "Usage: hollow-host CONFIG SEED, in an empty folder"};
    struct named_files files = {0};
    json_setup();
    config_init(&config);
    signal(SIGPIPE, SIG_IGN);
    if (argc != 3 || ini_file_read(&config_schema, &config, argv[1], &failure) < 0 ||
        named_files_read(&config, &files, &failure) < 0)
        leave(&failure);
    srand48((long)number_argument(argv[2]));
    named_files_adopt(&config, &files);
    isolation_configure(&config.isolation);
    sessions_configure(&config.sessions);
    if (storage_open(&config.store, getuid(), getgid(), &failure) < 0 || loop_init() < 0 ||
        shared_workers_start() < 0 || database_open(DATABASE_FILE, &failure) < 0 ||
        host_load_fleet(&failure) < 0 ||
        audit_start(&config.audit, tenant_charge_audit, &failure) < 0 ||
        tenants_load(&config.tenants, &failure) < 0 ||
        library_load(&config.library, ignore, &failure) < 0 || volumes_load(&failure) < 0 ||
        storage_start(&failure) < 0 || sealing_open("secrets.key", &failure) < 0 ||
        secrets_load(&config.egress.secrets_dir, ignore_tenant, &failure) < 0)
        leave(&failure);
    tokens_load("admin.token", join);
    return loop_run();
}
