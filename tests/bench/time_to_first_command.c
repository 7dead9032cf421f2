/* Times a session from the request that creates it to the exit of its first command, over HTTP, on
 * the daemon's own host. Prints a line of JSON for each round, and leaves the last session alive.
 * Usage: time-to-first-command ROUNDS [EXEC], where EXEC is a body in place of running `true`. */
#include <err.h>
#include <fcntl.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client.h"

#define SETTLE_US 200000

struct counters {
    json_int_t exits, faults;
};

static struct client client;

static json_t *call(const char *method, const char *path, const json_t *body) {
    struct failure failure;
    json_t *reply;
    struct api_call request = {method, path, "Accept: application/json", body};
    if (client_call(&client, &request, &reply, &failure) < 0)
        errx(EXIT_FAILURE, "%s %s: %s", method, path, failure.text);
    return reply;
}

static json_int_t number_after(const char *path, const char *label) {
    static char text[16384];
    read_text(AT_FDCWD, path, text, sizeof text);
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

/* Both are of the whole host. KVM sums the exits of the VMs that exist. */
static struct counters read_counters(void) {
    return (struct counters){number_after("/sys/kernel/debug/kvm/exits", ""),
                             number_after("/proc/vmstat", "\npgfault ")};
}

/* No sandbox is starting or being cleaned up. */
static bool host_is_quiet(void) {
    AUTO_JSON json_t *host = call("GET", "/v1/host", NULL);
    const json_t *pool = json_array_get(json_object_get(host, "pools"), 0);
    int64_t ready = json_get_integer(pool, "ready");
    return ready == json_get_integer(pool, "target") &&
           ready == json_get_integer(json_object_get(host, "capacity"), "sandboxes");
}

static void run_round(const json_t *command, bool is_last) {
    do
        usleep(SETTLE_US);
    while (!host_is_quiet());
    struct counters before = read_counters();

    uint64_t began = monotonic_now();
    AUTO_JSON json_t *session = call("POST", "/v1/sessions", NULL);
    AUTO_FREE char *path = format_string("/v1/sessions/%s", json_get_string(session, "id"));
    AUTO_FREE char *exec_path = format_string("%s/exec", path);
    AUTO_JSON json_t *result = call("POST", exec_path, command);
    uint64_t took = monotonic_now() - began;

    struct counters after = read_counters();
    if (!equal(json_get_string(result, "state"), "exited") || json_get_integer(result, "exit_code"))
        errx(EXIT_FAILURE, "the command failed");
    printf("{\"path\": \"%s\", \"us\": %lu, \"exits\": %lld, \"faults\": %lld, \"id\": \"%s\"}\n",
           json_get_string(json_object_get(session, "start"), "path"), took,
           after.exits - before.exits, after.faults - before.faults,
           json_get_string(session, "id"));
    if (!is_last)
        call("DELETE", path, NULL);
}

int main(int argc, char **argv) {
    uint64_t rounds;
    struct failure failure;
    if (argc < 2 || !parse_number(argv[1], 10, &rounds))
        errx(EXIT_FAILURE, "usage: time-to-first-command ROUNDS [EXEC]");
    AUTO_JSON json_t *command =
        argc > 2 ? json_loads(argv[2], 0, NULL) : json_pack("{s:[s]}", "argv", "true");
    if (client_open(&client, &failure) < 0)
        errx(EXIT_FAILURE, "%s", failure.text);
    for (uint64_t round = 1; round <= rounds; round++)
        run_round(command, round == rounds);
    return 0;
}
