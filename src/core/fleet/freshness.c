#include "core/fleet/freshness.h"

#include "core/db/database.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/storage/service.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"

/* A note is named TIME.DIGEST: when a host took up the catalog with that mark. */

#define RETRY_PERIOD (2 * SECOND)
#define CHECKS_PER_GRACE 5

enum purpose {
    TO_LEAVE_NOTE,
    TO_CONFIRM,
    TO_BOOTSTRAP,
};

static struct digest_text digest;                /* of the mark; empty while there is none */
static uint64_t taken_up, confirmed;             /* wall clock */
static uint64_t stored_at, asked_at, visited_at; /* monotonic */
static uint64_t noted_as_of;                     /* the same; UINT64_MAX while the store fails */
static void (*on_noted)(void);
static bool is_following, is_noted, is_visiting, is_latest, has_warned;

static uint64_t grace(void) {
    return fleet_settings()->grace_s * SECOND;
}

int freshness_load(void (*noted)(void), struct failure *failure) {
    on_noted = noted;
    AUTO_JSON json_t *rows =
        database_query_now("SELECT value FROM fleet WHERE key = 'freshness'", NULL, failure);
    AUTO_JSON json_t *kept = json_get_parsed(json_array_get(rows, 0), "value");
    snprintf(digest.text, sizeof digest.text, "%s", json_get_string(kept, "digest") ?: "");
    taken_up = json_get_integer(kept, "taken_up");
    confirmed = json_get_integer(kept, "confirmed") ?: (int64_t)wall_now();
    return rows ? 0 : failure->error;
}

static void confirm(bool is_news) {
    confirmed = wall_now();
    if (!is_news && monotonic_now() < stored_at + grace() / CHECKS_PER_GRACE)
        return;
    stored_at = monotonic_now();
    database_query("INSERT OR REPLACE INTO fleet VALUES ('freshness', ?)",
                   json_pack("[{s:s, s:I, s:I}]", "digest", digest.text, "taken_up",
                             (json_int_t)taken_up, "confirmed", (json_int_t)confirmed),
                   NULL, NULL);
}

static void warn_of_no_bootstrap(const char *why) {
    if (!has_warned)
        log_warning("etcd has no catalog, and this host does not put its own there: %s",
                    why
                        ?: "another host has had a later one. If that host is gone for good, "
                           "remove " CATALOG_NOTES_FOLDER
                           "/ from the store, and revoke tokens again");
}

/* A note is named for when its catalog was taken up, so the latest sorts last. */
WAITS static void visit_notes(void *userdata) {
    enum purpose purpose = *(enum purpose *)userdata;
    uint64_t began = monotonic_now();
    AUTO_FREE char *own = format_string("%020lu.%s", taken_up, digest.text);
    AUTO_JSON json_t *reply = NULL;
    struct failure failure = {0};
    is_visiting = true;
    int result = storage_call(NULL,
                              json_pack("{s:s, s:s*}", "op", "visit_notes", "name",
                                        purpose == TO_LEAVE_NOTE ? own : NULL),
                              NULL, &reply, &failure);
    is_visiting = false;
    visited_at = result < 0 || purpose != TO_LEAVE_NOTE ? monotonic_now() : 0;

    const char *latest = "", *name;
    for (size_t i = 0;
         (name = json_string_value(json_array_get(json_object_get(reply, "names"), i))); i++)
        latest = strcmp(name, latest) > 0 ? name : latest;
    bool is_whole = result == 0 && strstr(own, digest.text);
    bool has_no_later = is_whole && (strcmp(latest, own) <= 0 || strstr(latest, digest.text));
    if (purpose == TO_LEAVE_NOTE) {
        is_noted = is_whole;
        noted_as_of = result < 0 ? UINT64_MAX : began;
        on_noted();
    } else if (purpose == TO_CONFIRM && has_no_later) {
        confirm(false);
    } else if (purpose == TO_BOOTSTRAP) {
        is_latest = has_no_later;
        if (!is_latest)
            warn_of_no_bootstrap(is_whole ? NULL : failure.text);
        has_warned = !is_latest;
    }
}

static void visit_soon(enum purpose purpose) {
    if (!is_visiting && (!visited_at || monotonic_now() >= visited_at + RETRY_PERIOD))
        task_start(visit_notes, &purpose);
}

bool freshness_has_noted(uint64_t moment) {
    return is_noted || noted_as_of >= moment;
}

bool freshness_allows_bootstrap(void) {
    bool is_allowed = !*digest.text || is_latest;
    is_latest = false;
    if (!is_allowed)
        visit_soon(TO_BOOTSTRAP);
    return is_allowed;
}

json_t *freshness_answer(void) {
    return json_pack("{s:s, s:b}", "digest", digest.text, "is_following", is_following);
}

/* Without etcd, it takes the word of one host that has etcd, or of all the others together.
 * One that knows of no others asks the store, since another may have joined. */
WAITS static void ask_others(void *unused) {
    AUTO_JSON json_t *answers = peers_ask(NULL, PEER_FRESHNESS, NULL);
    bool all_agree = members_are_known(), one_knows = false;
    const char *name;
    json_t *answer;
    json_object_foreach (answers, name, answer) {
        bool agrees = equal(json_get_string(answer, "digest"), digest.text);
        all_agree &= agrees;
        one_knows |= agrees && json_get_bool(answer, "is_following");
    }
    if (one_knows || (all_agree && json_object_size(answers) > 0))
        confirm(false);
    else if (json_object_size(answers) == 0)
        visit_soon(TO_CONFIRM);
}

void freshness_review(const char *mark, bool is_current) {
    const struct digest_text now =
        mark ? format_digest(digest_of_string(mark)) : (struct digest_text){""};
    bool is_news = !equal(now.text, digest.text);
    digest = now;
    is_following = is_current;
    /* One that is found at the first start of this release is of no known age. */
    if (is_news && is_current)
        taken_up = MAX(wall_now(), taken_up + 1);
    is_noted &= !is_news;
    if (is_current)
        confirm(is_news);
    if (mark && taken_up && !is_noted)
        visit_soon(TO_LEAVE_NOTE);
    if (!is_current && monotonic_now() >= asked_at + MIN(grace() / CHECKS_PER_GRACE, 10 * SECOND)) {
        asked_at = monotonic_now();
        task_start(ask_others, NULL);
    }
}

int freshness_check(struct failure *failure) {
    return !fleet_is_on() || is_following || wall_now() <= confirmed + grace()
               ? 0
               : fail(failure, -EHOSTUNREACH,
                      "the host %s has been unable to hear of revoked tokens since %s",
                      membership_name(), format_time(confirmed).text);
}
