#include "isolation/launch.h"

#include <errno.h>
#include <sys/sysinfo.h>

#include "base/digest.h"
#include "base/io.h"
#include "base/text.h"
#include "isolation/agent_call.h"
#include "isolation/backend.h"
#include "isolation/folder.h"
#include "isolation/slots.h"

/* More starts at once would only make each slower, until all of them time out together. */
#define LAUNCHES_PER_CPU 3

static struct link waiting = LIST_INITIALIZER(waiting);
static int running;

static void give_turns(void);

static void finish(struct launch *launch, const struct failure *failure) {
    running--;
    give_turns();
    launch->finished(launch, failure);
}

static void on_repaired(void *userdata, json_t *reply, const struct failure *failure) {
    struct launch *launch = userdata;
    if (!failure && json_get_integer(reply, "protocol") != AGENT_PROTOCOL_VERSION) {
        fail(&launch->failure, -EPROTO, "the agent is of another release than mayflyd");
        failure = &launch->failure;
    }
    finish(launch, failure);
}

void launch_continue(struct launch *launch, const struct failure *failure) {
    if (failure) {
        finish(launch, failure);
        return;
    }
    struct digest seed;
    char seed_text[2 * sizeof seed + 1];
    random_bytes(&seed, sizeof seed);
    format_hex(seed_text, &seed, sizeof seed);
    agent_ask(launch->sandbox,
              json_pack("{s:s, s:s, s:I}", "op", "repair", "seed", seed_text, "time_us",
                        (json_int_t)wall_now()),
              isolation_settings()->start_timeout_s * SECOND, on_repaired, launch);
}

static void on_jailed(void *userdata, enum slot_event event, int error) {
    struct launch *launch = userdata;
    if (error == 0) {
        launch->jailed(launch);
        return;
    }
    fail_because(&launch->failure, error, "cannot build the jail");
    finish(launch, &launch->failure);
}

static void prepare(struct job *job) {
    struct launch *launch = CONTAINER_OF(job, struct launch, job);
    int result = launch->sandbox->slot < 0 ? -EUSERS : folder_create(launch->sandbox->id);
    launch->prepared = result < 0 ? fail_because(&launch->failure, result, "cannot make a sandbox")
                                  : launch->prepare(launch, &launch->failure);
}

static void on_prepared(struct job *job) {
    struct launch *launch = CONTAINER_OF(job, struct launch, job);
    if (launch->prepared < 0) {
        finish(launch, &launch->failure);
        return;
    }
    struct launcher_request request = {
        .operation = LAUNCHER_SPAWN,
        .slot = launch->sandbox->slot,
        .vcpus = launch->shape.vcpus,
        .memory_mib = launch->shape.memory_bytes / MIB,
        .file_bytes = launch->file_bytes,
    };
    launch->sandbox->stage = "jail";
    slot_spawn(&request, launch->prepared, on_jailed, launch);
}

static void give_turns(void) {
    static int most;
    most = most ?: LAUNCHES_PER_CPU * get_nprocs();
    for (struct launch *launch;
         running < most && (launch = LIST_FIRST(&waiting, struct launch, link));) {
        list_remove(&launch->link);
        running++;
        launch->sandbox = sandbox_new();
        launch->sandbox->stage = "files";
        submit_short_job(&launch->job, prepare, on_prepared);
    }
}

void launch_begin(struct launch *launch) {
    list_append(&waiting, &launch->link);
    give_turns();
}
