#include "core/fleet/peers.h"

#include "core/sandbox/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"
#include "lib/wait.h"

#define ROUND_PATIENCE (2 * SECOND)

struct question {
    char name[MEMBER_NAME_CAPACITY];
    peer_callback *callback;
    void *userdata;
};

struct digest_text peer_password(void) {
    return format_digest(fleet_secret("peers"));
}

void peer_sign(struct http *http, const char *header) {
    http_add_header(http, header, peer_password().text);
}

bool peer_is_genuine(const char *password) {
    if (!fleet_is_on() || !password)
        return false;
    struct digest given, expected = fleet_secret("peers");
    return parse_hex(password, &given, sizeof given) && digest_equal(&given, &expected);
}

static void on_reply(void *userdata, unsigned status, json_t *reply, const struct failure *lost) {
    AUTO_FREE struct question *question = userdata;
    struct failure failure;
    fail(&failure, lost ? -EHOSTUNREACH : -EREMOTE, "the host %s %s: %.400s", question->name,
         lost ? "does not answer" : "refuses",
         lost ? lost->text : json_get_string(reply, "detail") ?: "");
    bool is_good = status == 200 && json_is_object(reply);
    question->callback(question->userdata, is_good ? reply : NULL, is_good ? NULL : &failure);
}

void peer_ask(const struct member *member, const char *subject, const json_t *body,
              uint64_t timeout, peer_callback *callback, void *userdata) {
    struct question *question = NEW(struct question);
    *question = (struct question){.callback = callback, .userdata = userdata};
    memcpy(question->name, member->name, sizeof question->name);

    AUTO_FREE char *path = format_string("/fleet/%s", subject);
    AUTO_JSON json_t *nothing = json_object();
    struct http http;
    http_prepare(&http, json_get_string(member->record, "url"), path, timeout);
    peer_sign(&http, PEER_HEADER);
    http_set_body(&http, body ?: nothing);
    http_fetch(&http, on_reply, question);
}

json_t *peers_ask(const json_t *names, const char *subject, const json_t *body) {
    return peers_ask_within(names, subject, body, ROUND_PATIENCE);
}

json_t *peers_ask_within(const json_t *names, const char *subject, const json_t *body,
                         uint64_t patience) {
    AUTO_FREE struct future *replies = allocate(members_count() * sizeof *replies);
    json_t *answers = json_object(), *answer;
    struct future *next = replies;
    LIST_FOR_EACH (struct member, member, members_all(), link) {
        if (member->state == MEMBER_LOST || equal(member->name, isolation_settings()->host) ||
            (names && !json_lists(names, member->name)))
            continue;
        json_object_set_new(answers, member->name, json_null());
        peer_ask(member, subject, body, patience, future_set_json, next++);
    }
    /* An object keeps its members in the order in which they were added. */
    next = replies;
    for (void *each = json_object_iter(answers); each; each = json_object_iter_next(answers, each))
        if (future_take(next++, &answer, IGNORED) == 0)
            json_object_iter_set_new(answers, each, answer);
    return answers;
}
