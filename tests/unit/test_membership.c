/* When one host finds another lost, with the clock, etcd and the other host in the test's hands. */
#include <string.h>

#include "../wrap.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/loop.h"
#include "support.h"

#define LEASE_S 20

enum etcd_mood {
    ETCD_WELL,
    ETCD_DOWN,
    ETCD_HAS_ENDED_LEASE
};

static uint64_t now = HOUR;
static struct link members = LIST_INITIALIZER(members);
static struct member other = {.name = "other", .state = MEMBER_CUT_OFF};
static bool is_found_lost;

/* What the host waits for. */
static struct {
    struct timer *timer;
    void (*beat)(struct timer *timer);
    etcd_callback *on_reply;
    void *call;
    peer_callback *on_probed;
    void *probe;
} awaited;

WRAP(monotonic_now);
uint64_t __wrap_monotonic_now(void) {
    return now;
}

WRAP(timer_start);
void __wrap_timer_start(struct timer *timer, uint64_t delay, void (*expired)(struct timer *timer)) {
    awaited.timer = timer;
    awaited.beat = expired;
}

WRAP(members_all);
const struct link *__wrap_members_all(void) {
    return &members;
}

WRAP(member_find);
struct member *__wrap_member_find(const char *name) {
    return strcmp(name, other.name) == 0 ? &other : NULL;
}

WRAP(etcd_call);
void __wrap_etcd_call(const char *method, json_t *request, etcd_callback *callback,
                      void *userdata) {
    json_decref(request);
    awaited.call = userdata;
    awaited.on_reply = callback;
}

/* The verdict is the one transaction whose reply the host does not wait for. */
WRAP(etcd_transact);
void __wrap_etcd_transact(json_t *conditions, json_t *then, json_t *otherwise,
                          etcd_callback *callback, void *userdata) {
    json_decref(json_pack("[o*, o*, o*]", conditions, then, otherwise));
    is_found_lost |= !callback;
    awaited.on_reply = callback ?: awaited.on_reply;
    awaited.call = callback ? userdata : awaited.call;
}

WRAP(peer_ask);
void __wrap_peer_ask(const struct member *member, const char *subject, const json_t *body,
                     uint64_t timeout, peer_callback *callback, void *userdata) {
    awaited.on_probed = callback;
    awaited.probe = userdata;
}

/* One second, with one beat in it. The other host answers as `name`, or with NULL not at all. */
static void pass_second(enum etcd_mood mood, const char *name) {
    const struct failure silence = {-EHOSTUNREACH, "no answer"};
    now += SECOND;
    awaited.beat(awaited.timer);
    if (awaited.on_probed) {
        AUTO_JSON json_t *pong = name ? json_pack("{s:s}", "host", name) : NULL;
        awaited.on_probed(awaited.probe, pong, name ? NULL : &silence);
        awaited.on_probed = NULL;
    }
    AUTO_JSON json_t *reply =
        json_pack("{s:b, s:s, s:{s:s}, s:{s:s}}", "succeeded", true, "ID", "7", "header",
                  "revision", "9", "result", "TTL", mood == ETCD_HAS_ENDED_LEASE ? "0" : "20");
    for (etcd_callback *callback; (callback = awaited.on_reply);) {
        awaited.on_reply = NULL;
        callback(awaited.call, mood == ETCD_DOWN ? NULL : reply,
                 mood == ETCD_DOWN ? &silence : NULL);
        tasks_run();
    }
}

static void pass_seconds(unsigned count, enum etcd_mood mood, const char *name) {
    for (unsigned i = 0; i < count; i++)
        pass_second(mood, name);
}

/* Leaves the host in touch, and the other just heard from. */
static void begin(void) {
    static char name[] = "test", etcd[] = "http://127.0.0.1:2379";
    static const struct fleet_settings settings = {.etcd = etcd, .name = name, .lease_s = LEASE_S};
    if (!other.record) {
        other.record = json_object();
        list_append(&members, &other.link);
        fleet_adopt(&settings, &(struct fleet_files){0});
        membership_start(&(struct membership){"judge", json_object(), json_object});
    }
    pass_seconds(2, ETCD_WELL, other.name);
    is_found_lost = false;
}

/* From the first probe that it misses. */
static void assert_lost_after_half_a_lease(const char *name) {
    pass_seconds(LEASE_S / 2, ETCD_WELL, name);
    assert_false(is_found_lost);
    pass_second(ETCD_WELL, name);
    assert_true(is_found_lost);
}

static void a_host_that_answers_is_never_lost(void **unused) {
    begin();
    for (unsigned round = 0; round < 5; round++) {
        pass_seconds(LEASE_S / 2, ETCD_WELL, NULL);
        pass_second(ETCD_WELL, other.name);
    }
    assert_lost_after_half_a_lease(NULL);
}

static void another_host_at_its_address_does_not_answer_for_it(void **unused) {
    begin();
    assert_lost_after_half_a_lease("newcomer");
}

static void silence_counts_anew_when_the_judge_has_been_out_of_touch(void **unused) {
    begin();
    pass_second(ETCD_WELL, NULL);
    pass_seconds(LEASE_S, ETCD_DOWN, NULL);
    pass_second(ETCD_WELL, NULL);
    assert_lost_after_half_a_lease(NULL);
}

static void silence_counts_anew_when_the_judge_has_lost_its_lease(void **unused) {
    begin();
    pass_seconds(2, ETCD_WELL, NULL);
    pass_second(ETCD_HAS_ENDED_LEASE, NULL);
    assert_lost_after_half_a_lease(NULL);
}

UNIT_TESTS(TEST(a_host_that_answers_is_never_lost),
           TEST(another_host_at_its_address_does_not_answer_for_it),
           TEST(silence_counts_anew_when_the_judge_has_been_out_of_touch),
           TEST(silence_counts_anew_when_the_judge_has_lost_its_lease))
