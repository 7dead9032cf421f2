/* A host of a fleet. The input also plays etcd, whoever writes to it without the fleet's key, and
 * the other hosts. Once they are all honest again, the host must come back and serve. */
#include <sys/stat.h>

#include "core.h"
#include "core/fleet/bootstrap.h"
#include "core/fleet/seal.h"
#include "etcd.h"
#include "fleet_peers.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/mirror.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

#define ROOT "mayfly/f/"
#define CHANGE "PUT /v1/tenants/default\n\n{}"
#define SECONDS_TO_RECOVER 5

static const char settings[] =
    "[fleet]\nname = f\netcd = http://127.0.0.1:2379\n"
    "url = http://127.0.0.1:7411\nkey = " SCRATCH "/key\nlease_s = 5\n"
    "[snapshots]\ndir = " SCRATCH "/store\nmaster_key = " SCRATCH "/key\n";

/* A host stops for good if the catalog's mark is not its own. */
WRAP(fleet_unseal);
json_t *__wrap_fleet_unseal(const char *name, const char *text) {
    return equal(name, CATALOG_MARK) && text ? json_object() : __real_fleet_unseal(name, text);
}

/* $P is the hosts' password, $R a revision to come, and what stands in `these` goes as base64. */
static void expand(struct buffer *text, struct input given) {
    AUTO_BUFFER struct buffer filled = {0};
    append_filled(&filled, given);
    for (size_t i = 0; i < filled.size; i++) {
        const char *here = filled.data + i,
                   *end = *here == '`' ? memchr(here + 1, '`', filled.size - i - 1) : NULL;
        int letter = *here == '$' && i + 1 < filled.size ? here[1] : 0;
        if (end)
            append_base64(text, here + 1, end - here - 1);
        else if (letter == 'P')
            buffer_printf(text, "%s", format_digest(fleet_secret("peers")).text);
        else if (letter == 'R')
            buffer_printf(text, "%ld", model_revision() + 1);
        else
            buffer_append(text, here, 1);
        i += end ? end - here : letter == 'P' || letter == 'R';
    }
    *buffer_reserve(text, 1) = '\0';
}

/* A step of this file's has a key or a subject in its first line. */
static void take_turn(int step, struct input given) {
    AUTO_BUFFER struct buffer text = {0};
    expand(&text, given);
    struct input rest = {text.data, text.size};
    int length = (int)strcspn(text.data, "\n");
    AUTO_FREE char *subject = format_string("%.*s", length, text.data),
                   *key = format_string(ROOT "%s", subject);
    take_bytes(&rest, length + 1);
    if (step == 'k')
        model_set(key, rest.size > 0 ? rest.data : NULL);
    else if (step == 'l')
        fleet_peers_lie(subject, rest);
    else if (step == 's')
        fleet_peers_send(subject, rest);
    else if (step != 'P') /* which would keep the text */
        core_take_turn(step, (struct input){text.data, text.size});
}

static void await_success(const char *request) {
    for (int i = 0; i < SECONDS_TO_RECOVER; i++) {
        time_skipped += SECOND;
        settle();
        if (succeeds(request))
            return;
    }
    require(request);
}

static bool serve(void) {
    static bool has_started;
    if (!has_started)
        fleet_peers_start();
    has_started = true;
    return fleet_peers_have_served();
}

void fuzz_prepare(void) {
    static const char key[] = "0000000000000000000000000000000000000000000000000000000000000001";
    close(make_file("key", key, strlen(key)));
    CHECK(mkdir("store", 0700) == 0);
    core_start(settings, serve);
    await_success(CHANGE);
    core_restore_order();
    model_set(ROOT "members/roll/b", "{\"url\":\"http://127.0.0.1:7411\",\"tier\":\"other\"}");
    model_set(ROOT "members/reports/b", "{\"open\":true,\"room\":1}");
    settle();
    model_remember();
}

void fuzz(struct input *input) {
    bool must_restore = is_unruly(*input);
    struct input data;
    core_begin();
    for (int step; (step = take_step(input, &data)) >= 0; settle())
        take_turn(step, data);
    bool has_lied = fleet_peers_repent();
    settle();
    model_restore();
    if (has_lied)
        mirrors_reload();
    await_success("GET /v1/hosts");
    if (must_restore) {
        await_success(CHANGE);
        core_restore_order();
    }
    core_end_everything();
    await_success("POST /v1/sessions");
    core_end_everything();
}
