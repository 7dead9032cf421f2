#include "tests/bench/api.h"

#include <err.h>
#include <stdarg.h>

#include "cli/client.h"
#include "lib/text.h"
#include "tests/bench/meter.h"

json_t *call(const char *method, json_t *body, const char *path, ...) {
    static _Thread_local struct client client;
    static _Thread_local bool is_open;
    struct failure failure;
    if (!is_open && client_open(&client, &failure) < 0)
        errx(EXIT_FAILURE, "%s", failure.text);
    is_open = true;

    char whole[256];
    va_list arguments;
    va_start(arguments, path);
    vsnprintf(whole, sizeof whole, path, arguments);
    va_end(arguments);
    json_t *reply;
    if (client_call(&client, &(struct api_call){method, whole, "Accept: application/json", body},
                    &reply, &failure) < 0)
        errx(EXIT_FAILURE, "%s %s: %s", method, whole, failure.text);
    json_decref(body);
    return reply;
}

json_t *create_session(const char *text) {
    json_t *body = json_loads(text ?: "{}", 0, NULL);
    json_object_set_new(body, "timeout_s", json_integer(86400));
    return call("POST", body, "/v1/sessions");
}

json_t *exec_argument(const char *text) {
    return text ? json_loads(text, 0, NULL) : json_pack("{s:[s]}", "argv", "true");
}

void run_in(const char *session, json_t *command) {
    AUTO_JSON json_t *result = call("POST", command, "/v1/sessions/%s/exec", session);
    if (!equal(json_get_string(result, "state"), "exited") || json_get_integer(result, "exit_code"))
        errx(EXIT_FAILURE, "the command failed");
}

static bool host_is_quiet(void) {
    AUTO_JSON json_t *host = call("GET", NULL, "/v1/host");
    const json_t *pool = json_array_get(json_object_get(host, "pools"), 0),
                 *capacity = json_object_get(host, "capacity");
    int64_t ready = json_get_integer(pool, "ready");
    return ready == json_get_integer(pool, "target") &&
           ready + json_get_integer(capacity, "sessions") ==
               json_get_integer(capacity, "sandboxes");
}

void await_quiet_host(void) {
    do
        let_host_settle();
    while (!host_is_quiet());
}
