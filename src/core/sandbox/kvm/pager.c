#include "core/sandbox/kvm/pager.h"

#include <limits.h>
#include <sys/socket.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/stored_capture.h"
#include "core/storage/service.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/wait.h"

/* In the sandbox's folder until all has arrived: FOLDER/NAME of its manifest. */
#define SOURCE_LINK "source"
#define RETRY_PERIOD SECOND
#define REVIEW_PERIOD (SECOND / 2)
/* A guest is starved once no page that it waits for has come for this long. */
#define STARVED_AFTER (2 * SECOND)
/* One that is no session's yet loses nothing if its start fails. */
#define START_PATIENCE (10 * SECOND)

struct pager {
    struct sandbox *sandbox;
    struct stored *source;  /* NULL for one that is adopted */
    const char *tenant;     /* which has this instead */
    char path[NAME_MAX];    /* as in the link */
    uint64_t waiting_since; /* zero while the guest waits for no page */
    struct timer timer;
};

bool pager_is_wanted(void) {
    return *store_settings()->s3_url && store_settings()->lazy_restore &&
           access("/dev/userfaultfd", F_OK) == 0;
}

/* While it is starved, no call to it times out. */
static void note_starved(struct sandbox *sandbox, bool is_starved) {
    if (sandbox->starved_since && !is_starved) {
        sandbox->fed_at = monotonic_now();
        agent_calls_postpone(sandbox, sandbox->fed_at - sandbox->starved_since);
    }
    sandbox->starved_since = is_starved ? sandbox->starved_since ?: monotonic_now() : 0;
}

static void review(struct timer *timer) {
    const struct pager *pager = CONTAINER_OF(timer, struct pager, timer);
    struct sandbox *sandbox = pager->sandbox;
    uint64_t waited = pager->waiting_since ? monotonic_now() - pager->waiting_since : 0;
    struct failure failure;
    fail(&failure, -EHOSTUNREACH, "the store does not give its memory");
    timer_start(timer, REVIEW_PERIOD, review);
    note_starved(sandbox, waited >= STARVED_AFTER);
    if (!sandbox->owner && waited >= START_PATIENCE)
        control_fail(sandbox, &failure);
    else if (sandbox->on_outage && (double)waited >= store_settings()->outage_pause_s * SECOND)
        sandbox->on_outage(sandbox);
}

WAITS static int reopen_source(struct pager *pager, struct failure *failure) {
    bool is_paused = after_prefix(pager->path, PAUSED_FOLDER "/"), is_first = !pager->source;
    pager->waiting_since = pager->waiting_since ?: monotonic_now();
    int result = is_first ? stored_open(pager->tenant, is_paused ? PAUSED_FOLDER : SNAPSHOTS_FOLDER,
                                        basename(pager->path), &pager->source, failure)
                          : stored_reopen(pager->source, failure);
    pager->source->is_spent |= is_paused;
    return result;
}

WAITS static int fill_memory(struct pager *pager, bool is_adopted, struct failure *failure) {
    const struct sandbox *sandbox = pager->sandbox;
    struct stored *source = pager->source;
    const char *base_id = json_get_string(source->header, BASE_ID_KEY) ?: "";
    AUTO_CLOSE int vmm = sandbox->is_dead
                             ? -1
                             : folder_connect(sandbox->id, PAGER_SOCKET, SOCK_SEQPACKET),
                   base = *base_id ? base_cache_open(base_id, BASE_MEMORY) : -1;
    if (vmm < 0 || (*base_id && base < 0))
        return fail(failure, errno == EMFILE || errno == ENFILE ? -EHOSTUNREACH : -EIO,
                    "cannot reach the guest's memory, or its base");
    pager->waiting_since = 0;

    AUTO_JSON json_t *reply = NULL;
    json_t *request = json_pack("{s:s, s:I, s:b}", "op", "page", "prefetch_after_us",
                                (json_int_t)(store_settings()->prefetch_after_s * SECOND),
                                "is_adopted", is_adopted);
    int result =
        storage_call(&source->connection, request,
                     &(struct message_fds){{vmm, base}, base < 0 ? 1 : 2}, &reply, failure);
    while (result == 0 && json_object_get(reply, "waiting_since")) {
        pager->waiting_since = json_get_integer(reply, "waiting_since");
        json_decref(reply);
        reply = NULL;
        result = storage_next_reply(source->connection, &reply, failure);
    }
    if (json_get_bool(reply, "is_complete") && !sandbox->is_dead) {
        unlink(folder_path(sandbox->id, SOURCE_LINK).text);
        message_send(vmm, "", 1, NULL);
    }
    return result;
}

/* Outlasts any outage of the store, and any want of descriptors. */
WAITS static void run(void *userdata) {
    struct pager pager = *(struct pager *)userdata;
    struct failure failure;
    sandbox_ref(pager.sandbox);
    timer_start(&pager.timer, REVIEW_PERIOD, review);
    int result;
    for (bool is_adopted = !pager.source;; is_adopted = true) {
        result = (is_adopted ? reopen_source(&pager, &failure) : 0)
                     ?: fill_memory(&pager, is_adopted, &failure);
        if (result != -EHOSTUNREACH || pager.sandbox->is_dead)
            break;
        task_sleep(RETRY_PERIOD, IGNORED);
    }
    timer_stop(&pager.timer);
    note_starved(pager.sandbox, false);
    if (result < 0)
        control_fail(pager.sandbox, &failure);
    stored_release(&pager.source);
    sandbox_unref(pager.sandbox);
}

int pager_start(struct sandbox *sandbox, struct stored *source, struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/%s", source->folder, source->name);
    if (symlink(path, folder_path(sandbox->id, SOURCE_LINK).text) < 0)
        return fail_errno(failure, "cannot note the sandbox's snapshot");
    task_start(run, &(struct pager){sandbox, stored_ref(source)});
    return 0;
}

void pager_adopt(struct sandbox *sandbox, const char *tenant) {
    struct pager pager = {sandbox, .tenant = tenant};
    if (readlink(folder_path(sandbox->id, SOURCE_LINK).text, pager.path, sizeof pager.path - 1) > 0)
        task_start(run, &pager);
}
