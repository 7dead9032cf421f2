#include "lib/fleet/members.h"

#include <sys/param.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/fleet/mirror.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"

const char *const member_state_names[MEMBER_STATE_COUNT] = {"live", "cut-off", "lost"};

static void on_changed(const char *key);

static struct mirror mirror = {"members/", on_changed};
static struct link all = LIST_INITIALIZER(all);

struct member *member_find(const char *name) {
    LIST_FOR_EACH (struct member, member, &all, link)
        if (equal(member->name, name))
            return member;
    return NULL;
}

static struct member *add(const char *name) {
    struct member *added = NEW(struct member);
    snprintf(added->name, sizeof added->name, "%s", name);
    struct link *after = &all;
    LIST_FOR_EACH (struct member, member, &all, link)
        if (after == &all && strcmp(member->name, name) > 0)
            after = &member->link;
    list_append(after, &added->link);
    return added;
}

static const json_t *entry_of(const char *folder, const char *name) {
    AUTO_FREE char *key = format_string("%s%s", folder, name);
    return mirror_entry(&mirror, key);
}

static void on_changed(const char *key) {
    const char *name = after_prefix(key, ROLL_FOLDER) ?: after_prefix(key, REPORTS_FOLDER);
    if (!name || !*name || strlen(name) >= MEMBER_NAME_CAPACITY ||
        !has_only(name, LOWER_CASE_AND_DIGITS "-"))
        return;
    struct member *member = member_find(name) ?: add(name);
    json_decref(member->record);
    json_decref(member->report);
    member->record = json_get_parsed(entry_of(ROLL_FOLDER, name), "value");
    if (!json_get_string(member->record, "url")) {
        json_decref(member->record);
        list_remove(&member->link);
        free(member);
        return;
    }
    member->report = json_get_parsed(entry_of(REPORTS_FOLDER, name), "value");
    member->revision = json_get_integer(entry_of(ROLL_FOLDER, name), "modified");
    member->report_revision = json_get_integer(entry_of(REPORTS_FOLDER, name), "modified");
    member->silent_since = 0;
    member->state = json_object_get(member->record, "lost_us") ? MEMBER_LOST
                    : member->report                           ? MEMBER_LIVE
                                                               : MEMBER_CUT_OFF;
}

void members_start(void (*changed)(void)) {
    mirror.settled = changed;
    mirror_start(&mirror);
}

bool members_are_known(void) {
    return mirror.entries != NULL;
}

const struct link *members_all(void) {
    return &all;
}

size_t members_count(void) {
    size_t count = 0;
    LIST_FOR_EACH (struct member, member, &all, link)
        count += member->state != MEMBER_LOST;
    return MAX(count, 1);
}

json_t *member_describe(const struct member *member) {
    static const char *const shown[] = {"url", "zone",     "tier",  "isolation",
                                        "cpu", "features", "runsc", "version"};
    json_t *description =
        json_pack("{s:s, s:s}", "name", member->name, "state", member_state_names[member->state]);
    for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
        json_object_set(description, shown[i], json_object_get(member->record, shown[i]));
    json_object_update_missing(description, member->report);
    return description;
}

static bool has_all(const json_t *offered, const json_t *wanted) {
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        size_t j = 0;
        while (j < json_array_size(offered) &&
               !json_equal(json_array_get(offered, j), json_array_get(wanted, i)))
            j++;
        found += j < json_array_size(offered);
    }
    return found == json_array_size(wanted);
}

bool member_has_class(const struct member *member, json_t *host_class) {
    const char *name;
    json_t *value;
    json_object_foreach (host_class, name, value) {
        const json_t *own = json_object_get(member->record, name);
        if (!(json_is_array(value) ? has_all(own, value) : json_equal(own, value)))
            return false;
    }
    return true;
}

/* A report may be old, so one that had no room is still worth a try. */
const struct member *member_choose(json_t *host_class, const json_t *spared) {
    const struct member *chosen = NULL;
    uint64_t total = 0, chance;
    LIST_FOR_EACH (struct member, member, &all, link) {
        if (!json_get_bool(member->report, "open") || !member_has_class(member, host_class) ||
            json_lists(spared, member->name))
            continue;
        uint64_t weight =
            1 + 100 * (uint64_t)MIN(MAX(json_get_integer(member->report, "room"), 0), INT32_MAX);
        random_bytes(&chance, sizeof chance);
        total += weight;
        chosen = chance % total < weight ? member : chosen;
    }
    return chosen;
}

bool members_include(json_t *host_class) {
    LIST_FOR_EACH (struct member, member, &all, link)
        if (member->state != MEMBER_LOST && member_has_class(member, host_class))
            return true;
    return false;
}

/* Rendezvous hashing, so that one host's coming or going changes few choices. */
const struct member *member_in_charge(const char *subject, json_t *host_class) {
    const struct member *chosen = NULL;
    struct digest best = {0};
    LIST_FOR_EACH (struct member, member, &all, link) {
        AUTO_FREE char *pair = format_string("%s %s", member->name, subject);
        struct digest score = digest_of_string(pair);
        if (member->state == MEMBER_LIVE && member_has_class(member, host_class) &&
            memcmp(&score, &best, sizeof best) > 0) {
            chosen = member;
            best = score;
        }
    }
    return chosen;
}
