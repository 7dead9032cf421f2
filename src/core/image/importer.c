#include "core/image/importer.h"

#include <sys/socket.h>

#include "core/db/shared.h"
#include "core/sandbox/channel.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/packet.h"
#include "lib/text.h"

#define REVIEW_PERIOD SECOND
#define TIME_MAX (6 * HOUR)

/* It borrows a sandbox's slot, so that it is limited, killed and swept like one. */
struct import {
    struct sandbox *sandbox;
    struct channel *channel;
    struct timer timer;
    uint64_t deadline;
    bool is_ending;
    json_t *answer;
    struct failure failure;
    import_callback *callback;
    void *userdata;
};

static int64_t (*spare_disk)(void);
static size_t count;

void imports_configure(int64_t (*given)(void)) {
    spare_disk = given;
}

size_t imports_count(void) {
    return count;
}

int imports_check_room(struct failure *failure) {
    if (count >= IMPORTS_AT_ONCE_MAX)
        return fail(failure, -EBUSY, "this host has %d imports under way", IMPORTS_AT_ONCE_MAX);
    return spare_disk() > 0 ? 0 : fail(failure, -ENOSPC, "the host's disk is full");
}

WAITS static void finish(void *userdata) {
    AUTO_FREE struct import *import = userdata;
    sandbox_destroy_and_wait(import->sandbox, DESTROY_FULLY);
    AUTO_JSON json_t *answer = import->answer;
    count--;
    import->callback(import->userdata, import->failure.error ? NULL : answer,
                     import->failure.error ? &import->failure : NULL);
}

/* The launcher answers in order, so the kill comes after the spawn. */
static void end(struct import *import) {
    import->is_ending = true;
    timer_stop(&import->timer);
    channel_close(&import->channel);
    task_start(finish, import);
}

static void end_with(struct import *import, int error, const char *why) {
    if (import->is_ending)
        return;
    fail(&import->failure, error, "%s", why);
    end(import);
}

void import_cancel(struct import *import, const char *why) {
    end_with(import, -ECANCELED, why);
}

static void on_answer(void *userdata, json_t *packet) {
    struct import *import = userdata;
    import->answer = json_incref(packet);
    if (json_object_get(packet, "error"))
        end_with(import, -(int)(json_get_integer(packet, "errno") & UINT8_MAX ?: EIO),
                 json_get_string(packet, "error") ?: "");
    else
        end(import);
}

static void on_lost(void *import) {
    end_with(import, -EIO,
             "the importer has died, or its jail could not be built. The log may say more");
}

static void review(struct timer *timer) {
    struct import *import = CONTAINER_OF(timer, struct import, timer);
    if (spare_disk() < 0)
        end_with(import, -ENOSPC, "the host's disk is full");
    else if (monotonic_now() >= import->deadline)
        end_with(import, -ECANCELED, "the import has taken over 6 hours");
    else
        timer_start(timer, REVIEW_PERIOD, review);
}

struct import *import_begin(uint64_t artifact, json_t *order, int input, import_callback *callback,
                            void *userdata) {
    static const struct channel_handler handler = {on_answer, on_lost, PACKET_BYTES_MAX};
    struct import *import = NEW(struct import);
    *import = (struct import){sandbox_new(slot_take()), .deadline = monotonic_now() + TIME_MAX,
                              .callback = callback, .userdata = userdata};
    count++;
    struct launcher_request request = {
        LAUNCHER_SPAWN_IMPORTER, import->sandbox->slot, .artifact = artifact,
        .needs_network = equal(json_get_string(order, "form"), "registry")};
    const json_t *source = json_object_get(order, "writer");
    request.volumes[0] = (struct launcher_volume){json_get_integer(source, "base"),
                                                  json_get_integer(source, "working_copy")};
    int ends[2] = {-1, -1};
    /* A failure shows as the loss of the socket. */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0)
        launcher_ask(&request, ends[1], NULL, NULL);

    int64_t most =
        json_object_get(order, "bytes_max") ? json_get_integer(order, "bytes_max") : INT64_MAX;
    json_object_update_new(order,
                           json_pack("{s:b, s:b, s:I}", "wants_tree",
                                     isolation->needs_unpacked_images, "travels", shared_is_on(),
                                     "bytes_max", (json_int_t)MAX(MIN(most, spare_disk()), 0)));
    import->channel = channel_open(ends[0], &handler, import);
    channel_send(import->channel, order, &(struct message_fds){{input}, input >= 0});
    timer_start(&import->timer, REVIEW_PERIOD, review);
    return import;
}
