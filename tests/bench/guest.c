#include "tests/bench/guest.h"

#include <endian.h>
#include <err.h>
#include <sys/socket.h>

#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"

#define PATIENCE MINUTE
#define REPAIR_PATIENCE (200 * MILLISECOND)
#define READ_BYTES (256 * KIB)

static void send_all(int fd, const void *data, size_t size) {
    if (write_all(fd, data, size) < 0)
        err(EXIT_FAILURE, "cannot write to the agent");
}

static void send_request(int fd, json_t *request, int64_t input_bytes) {
    static struct {
        struct frame_header header;
        char zeros[AGENT_DATA_MAX];
    } data;
    AUTO_BUFFER struct buffer output = {0};
    frame_append_json(&output, FRAME_REQUEST, request);
    if (input_bytes > 0) {
        send_all(fd, output.data, output.size);
        buffer_consume(&output, output.size);
    }
    data.header = (struct frame_header){htole32(AGENT_DATA_MAX), htole32(FRAME_DATA)};
    for (int64_t left = input_bytes; left > 0; left -= AGENT_DATA_MAX)
        send_all(fd, &data, sizeof data);
    if (input_bytes >= 0)
        frame_append(&output, &(struct frame){.kind = FRAME_END});
    send_all(fd, output.data, output.size);
}

/* An exec is over at its exit, and anything else when the agent hangs up. -1: there is no answer.
 */
static int64_t ask(agent_dialer *dial, json_t *request, int64_t input_bytes, int64_t patience) {
    AUTO_CLOSE int fd = dial();
    AUTO_BUFFER struct buffer input = {0};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){patience / SECOND, patience % SECOND},
               sizeof(struct timeval));
    send_request(fd, request, input_bytes);
    int64_t received = 0;
    bool has_replied = false;
    while (buffer_read(&input, fd, READ_BYTES) > 0) {
        for (struct frame frame; frame_take(&input, AGENT_REPLY_MAX, &frame) > 0;) {
            AUTO_JSON json_t *exit = frame.kind == FRAME_EXIT ? frame_json(&frame) : NULL;
            if (frame.kind == FRAME_REFUSAL || frame.kind == FRAME_STDERR ||
                json_get_integer(exit, "exit_code") != 0)
                errx(EXIT_FAILURE, "the guest says: %.*s", (int)frame.size, frame.data);
            if (exit)
                return received;
            received += frame.kind == FRAME_DATA ? (int64_t)frame.size : 0;
            has_replied |= frame.kind == FRAME_REPLY;
        }
    }
    return has_replied && !equal(json_get_string(request, "op"), "exec") ? received : -1;
}

uint64_t guest_ask(agent_dialer *dial, json_t *request, int64_t input_bytes) {
    AUTO_JSON json_t *owned = request;
    int64_t received = ask(dial, owned, input_bytes, PATIENCE);
    if (received < 0)
        errx(EXIT_FAILURE, "the agent has not answered \"%s\"", json_get_string(owned, "op"));
    return received;
}

void guest_run(agent_dialer *dial, json_t *request) {
    json_object_update_missing_new(request,
                                   json_pack("{s:s, s:s, s:s, s:i}", "op", "exec", "id", "bench",
                                             "user", "root", "max_output_bytes", 4096));
    guest_ask(dial, request, 0);
}

void guest_run_true(agent_dialer *dial) {
    guest_run(dial,
              json_pack("{s:[s], s:s, s:s}", "argv", "true", "user", "user", "cwd", "/workspace"));
}

void guest_warm_up(agent_dialer *dial, const char *text) {
    AUTO_JSON json_t *execs = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(execs); i++)
        guest_run(dial, json_incref(json_array_get(execs, i)));
    guest_ask(dial, json_pack("{s:s}", "op", "quiesce"), -1);
}

json_t *guest_repair_request(void) {
    uint8_t seed[32];
    char text[2 * sizeof seed + 1];
    random_bytes(seed, sizeof seed);
    format_hex(text, seed, sizeof seed);
    return json_pack("{s:s, s:s, s:I}", "op", "repair", "seed", text, "time_us",
                     (json_int_t)wall_now());
}

/* A guest that QEMU has just restored drops its connections, and now and then this one too. */
void guest_repair(agent_dialer *dial) {
    AUTO_JSON json_t *request = guest_repair_request();
    if (ask(dial, request, -1, REPAIR_PATIENCE) < 0)
        guest_ask(dial, json_incref(request), -1);
}
