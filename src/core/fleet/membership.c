#include "core/fleet/membership.h"

#include <sys/param.h>

#include "core/fleet/etcd_wait.h"
#include "core/fleet/peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/fleet/mirror.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"

#define FORMAT_KEY "format"
#define FORMAT_VERSION 1
#define BEAT_PERIOD_MAX (2 * SECOND)
#define RETRY_PERIOD (SECOND / 2)
/* Every host hears every report. So one that has only new counts waits this long for each host. */
#define REPORT_REST (150 * MILLISECOND)
#define PROBE_PATIENCE (2 * SECOND)
/* As long as an ended session is remembered. */
#define LOST_RETENTION (7 * DAY)

static struct membership own;
static char *record_key, *report_key;
static struct timer timer;
static bool is_busy;
static int64_t lease, term, report_revision;
static uint64_t renewed, reported_at;
static json_t *reported;
static struct failure trouble = {-EHOSTUNREACH, "it is starting"};

static void start_beat(struct timer *unused);

const char *membership_name(void) {
    return own.name;
}

bool membership_is_in_charge(const char *subject, json_t *host_class) {
    const struct member *member = member_in_charge(subject, host_class);
    return member && equal(member->name, own.name);
}

int64_t membership_term(void) {
    return term;
}

int membership_check(struct failure *failure) {
    return trouble.error
               ? fail(failure, -EHOSTUNREACH, "the host %s is out of touch with its fleet: %.400s",
                      own.name, trouble.text)
               : 0;
}

bool membership_is_in_grace(void) {
    return term &&
           (!trouble.error || monotonic_now() - renewed <= fleet_settings()->grace_s * SECOND);
}

json_t *membership_condition(void) {
    return etcd_if_modified_at(record_key, term ?: -1);
}

/* Out of touch it probes no one, so it cannot say that they stayed silent. */
static void lose_touch(const struct failure *failure) {
    trouble = *failure;
    LIST_FOR_EACH (struct member, member, members_all(), link)
        member->silent_since = 0;
}

static json_t *put_json(const char *key, const json_t *value, int64_t with_lease) {
    AUTO_FREE char *text = json_to_string(value);
    return etcd_put(key, text, with_lease);
}

static json_t *put_report(void) {
    json_decref(reported);
    reported = own.report();
    reported_at = monotonic_now();
    return put_json(report_key, reported, lease);
}

static json_t *own_format(void) {
    return json_pack("{s:i, s:s}", "version", FORMAT_VERSION, "key",
                     format_digest(fleet_secret("check")).text);
}

/* Returns what keeps this host out, or NULL. */
static const char *check_entry(const json_t *format, const json_t *record, bool has_report) {
    AUTO_JSON json_t *expected = own_format();
    if (format && json_get_integer(format, "version") != FORMAT_VERSION)
        return "etcd has the fleet in a later format. Run the newer release";
    if (format && !json_equal(json_object_get(format, "key"), json_object_get(expected, "key")))
        return "[fleet] key is not the one that the other hosts have";
    if (has_report && !json_equal(json_object_get(record, "id"), json_object_get(own.record, "id")))
        return "another host has its name. Give each its own `host`";
    return json_object_get(record, "lost_us") && !own.give_up()
               ? "it was found lost, and is ending its sessions"
               : NULL;
}

WAITS static int join(struct failure *failure) {
    term = 0;
    json_t *gets =
        json_pack("[o, o, o]", etcd_get(FORMAT_KEY), etcd_get(record_key), etcd_get(report_key));
    AUTO_JSON json_t *roll = etcd_await_transaction(NULL, gets, NULL, failure);
    if (!roll)
        return failure->error;
    AUTO_JSON json_t *formats = etcd_entries(roll, 0, FORMAT_KEY),
                     *records = etcd_entries(roll, 1, record_key),
                     *reports = etcd_entries(roll, 2, report_key), *expected = own_format();
    const json_t *entry = json_array_get(records, 0), *format_entry = json_array_get(formats, 0);
    AUTO_JSON json_t *record = json_get_parsed(entry, "value"),
                     *format = json_get_parsed(format_entry, "value");
    const char *obstacle = check_entry(format, record, json_array_size(reports) > 0);
    if (obstacle)
        return fail(failure, -EHOSTUNREACH, "%s", obstacle);

    json_t *puts = TWO(put_json(record_key, own.record, 0), put_report());
    if (!format)
        json_array_append_new(puts, put_json(FORMAT_KEY, expected, 0));
    AUTO_JSON json_t *reply = etcd_await_transaction(
        TWO(etcd_if_modified_at(record_key, json_get_integer(entry, "modified")),
            etcd_if_modified_at(FORMAT_KEY, json_get_integer(format_entry, "modified"))),
        puts, NULL, failure);
    if (!json_get_bool(reply, "succeeded")) {
        lease = 0;
        return reply ? fail(failure, -EHOSTUNREACH, "its record changed while it joined")
                     : failure->error;
    }
    term = report_revision = etcd_revision(reply);
    mirrors_reload();
    return 0;
}

/* Whether the others would place their creates much as before. */
static bool is_much_like(const json_t *report, const json_t *last) {
    const int64_t room = json_get_integer(report, "room"),
                  last_room = json_get_integer(last, "room");
    return json_object_size(last) > 0 &&
           json_get_integer(report, "staging") == json_get_integer(last, "staging") &&
           json_get_bool(report, "open") == json_get_bool(last, "open") &&
           json_get_bool(report, "draining") == json_get_bool(last, "draining") &&
           llabs(room - last_room) <= last_room / 4;
}

static bool is_due(const json_t *report) {
    return !json_equal(report, reported) &&
           (!is_much_like(report, reported) ||
            monotonic_now() - reported_at >= (members_count() - 1) * REPORT_REST);
}

/* An etcd that lacked the report before was restored, so all that this host wrote is in doubt. */
WAITS static int report_changes(struct failure *failure) {
    AUTO_JSON json_t *report = own.report();
    const struct member *self = member_find(own.name);
    if (!is_due(report) && self && self->revision == term &&
        self->report_revision >= report_revision)
        return 0;
    AUTO_JSON json_t *reply = etcd_await_transaction(ONE(membership_condition()),
                                                     TWO(etcd_get(report_key), put_report()), NULL,
                                                     failure),
                     *before = etcd_entries(reply, 0, report_key);
    if (!reply) {
        json_object_clear(reported);
        return failure->error;
    }
    if (!json_get_bool(reply, "succeeded") ||
        json_get_integer(json_array_get(before, 0), "modified") < report_revision)
        return join(failure);
    report_revision = etcd_revision(reply);
    return 0;
}

WAITS static int keep_in_touch(struct failure *failure) {
    if (lease > 0) {
        AUTO_JSON json_t *reply = etcd_await_call(
            "lease/keepalive", json_pack("{s:o}", "ID", json_sprintf("%ld", lease)), failure);
        if (!reply)
            return failure->error;
        if (etcd_number(json_object_get(reply, "result"), "TTL") != 0)
            return term ? report_changes(failure) : join(failure);
        term = 0;
        lose_touch(&(struct failure){-EHOSTUNREACH, "its lease has ended"});
    }
    lease = etcd_await_lease(fleet_settings()->lease_s, failure);
    return lease < 0 ? failure->error : join(failure);
}

static void declare_lost(const struct member *member) {
    AUTO_FREE char *key = format_string(ROLL_FOLDER "%s", member->name);
    AUTO_JSON json_t *record = json_copy(member->record);
    json_object_set_new(record, "lost_us", json_integer((json_int_t)wall_now()));
    log_warning("the host %s has no lease and does not answer, so it is lost", member->name);
    etcd_transact(TWO(membership_condition(), etcd_if_modified_at(key, member->revision)),
                  ONE(put_json(key, record, 0)), NULL, NULL, NULL);
}

/* One that has only lost etcd still runs its sessions, so they must go on counting. */
static void on_probed(void *userdata, json_t *reply, const struct failure *failure) {
    AUTO_FREE char *name = userdata;
    struct member *member = member_find(name);
    if (!member)
        return;
    member->is_probed = false;
    bool is_silent = member->state == MEMBER_CUT_OFF && !trouble.error &&
                     !equal(json_get_string(reply, "host"), name);
    member->silent_since = is_silent ? member->silent_since ?: monotonic_now() : 0;
    if (is_silent &&
        monotonic_now() - member->silent_since >= fleet_settings()->lease_s * SECOND / 2)
        declare_lost(member);
}

void membership_forget(const char *name, etcd_callback *callback, void *userdata) {
    AUTO_FREE char *key = format_string(ROLL_FOLDER "%s", name);
    etcd_transact(ONE(etcd_if_modified_at(key, member_find(name)->revision)), ONE(etcd_delete(key)),
                  NULL, callback, userdata);
}

static void judge_others(void) {
    LIST_FOR_EACH (struct member, member, members_all(), link) {
        if (member->state == MEMBER_LOST &&
            cautious_now() > json_get_integer(member->record, "lost_us") + LOST_RETENTION)
            membership_forget(member->name, NULL, NULL);
        if (member->state != MEMBER_CUT_OFF || member->is_probed || equal(member->name, own.name))
            continue;
        member->is_probed = true;
        peer_ask(member, PEER_PING, NULL, PROBE_PATIENCE, on_probed, copy_string(member->name));
    }
}

WAITS static void beat(void *unused) {
    struct failure failure;
    is_busy = true;
    if (!trouble.error)
        judge_others();
    int result = keep_in_touch(&failure);
    is_busy = false;
    if (result < 0) {
        if ((!trouble.error || !renewed) && !equal(failure.text, trouble.text))
            log_warning("out of touch with the fleet: %s", failure.text);
        lose_touch(&failure);
        timer_start(&timer, RETRY_PERIOD, start_beat);
        return;
    }
    if (trouble.error)
        log_info("in touch with the fleet %s, as %s", fleet_settings()->name, own.name);
    trouble = (struct failure){0};
    renewed = monotonic_now();
    timer_start(&timer, MIN(fleet_settings()->lease_s * SECOND / 5, BEAT_PERIOD_MAX), start_beat);
}

static void start_beat(struct timer *unused) {
    task_start(beat, NULL);
}

void membership_report(void) {
    if (own.name && !is_busy)
        timer_start(&timer, 0, start_beat);
}

void membership_start(const struct membership *membership) {
    own = *membership;
    record_key = format_string(ROLL_FOLDER "%s", own.name);
    report_key = format_string(REPORTS_FOLDER "%s", own.name);
    membership_report();
}
