/* doctor: tests a host, through its daemon. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/doctor/guests.h"
#include "lib/cleanup.h"
#include "lib/program.h"
#include "lib/text.h"

/* Each line of `mayflyd --check` is a result, a name, a colon and the rest. */
static void check_without_daemon(struct report *report) {
    AUTO_FREE char *daemon = installed_path("bin/mayflyd");
    AUTO_BUFFER struct buffer output = {0};
    struct failure unused;
    program_capture((const char *[]){daemon, "--check", NULL}, &output, &unused);
    char *rest = output.data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char result[16] = "", name[64];
        int length = 0;
        sscanf(line, "%15s %63[^:]: %n", result, name, &length);
        lower_case(result);
        if (length && (equal(result, "ok") || equal(result, "warning") || equal(result, "failed")))
            report_add(report, result, name, 0, "%s", line + length);
        else
            report_add(report, "failed", "config", 0, "%s", line);
    }
}

static int check_settings(struct client *client, struct report *report, json_t **ret_host,
                          struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    if (client_open(client, failure) < 0 ||
        client_call(client, &(struct api_call){"GET", "/v1/host"}, ret_host, failure) < 0 ||
        client_call(client, &(struct api_call){"GET", "/v1/host/checks"}, &reply, failure) < 0)
        return failure->error;
    const json_t *checks = json_object_get(reply, "checks");
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        report_add(report, json_get_string(check, "result") ?: "failed",
                   json_get_string(check, "name") ?: "", 0, "%s",
                   json_get_string(check, "detail") ?: "");
    }
    return 0;
}

static int doctor(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *checks = json_array(), *host = NULL;
    struct report report = {invocation->wants_json, checks};
    int result = check_settings(&invocation->client, &report, &host, failure);
    if (result == 0) {
        check_guests(invocation, &report);
    } else if (result == -EREMOTE || result == -EACCES || getenv("MAYFLY_URL")) {
        report_add(&report, "failed", "daemon", 0, "%s", failure->text);
    } else {
        check_without_daemon(&report);
        report_add(&report, "failed", "daemon", 0,
                   "it does not answer. Mend what has failed above, and run: systemctl restart "
                   "mayfly. `journalctl --unit mayfly` has its last words");
    }
    return report_finish(&report, host);
}

static const struct flag doctor_flags[] = {
    {"image", "IMAGE", "For the guests; python, unless the daemon has another default."},
    {"tenant", "TENANT", "Whose the guests are."},
    {0},
};

const struct verb doctor_verbs[] = {
    {"doctor",
     NULL,
     "",
     "Test the host: its settings, and then real guests.\nIt prints each result with its time, and "
     "what to change for each failure. It needs an admin's token, and exits with 1 if any fails.",
     "sudo mayfly doctor",
     0,
     0,
     doctor,
     {doctor_flags},
     .opens_client = true},
    {0},
};
