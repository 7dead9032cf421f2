#include "cli/doctor/guests.h"

#include "cli/calls.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/program.h"
#include "lib/text.h"

#define PROBE "/tmp/mayfly-probe"
/* No pool or base snapshot has this size of disk, so the guest boots. */
#define ODD_DISK_BYTES (1021 * MIB)
/* Should the doctor be killed, its sessions end by themselves. */
#define SESSION_S 1800
#define CLOCK_TOLERANCE SECOND
/* A clock that stood still while it was stored is then well outside the tolerance. */
#define STORED_FOR (3 * SECOND)

#define SEE_THE_LOG "`journalctl --unit mayfly` has the cause"
#define UPDATE_THE_HOST \
    "Update the host's kernel and microcode; in a virtual machine, its hypervisor too"

struct exam {
    struct invocation *invocation;
    json_t *made; /* every session's id */
    const char *session, *child;
    char holder[16], registers[16]; /* from the probe */
    /* Of the check in hand. */
    uint64_t time;
    char detail[256];
};

/* `body` is taken. The time that it took is noted. */
static int call(struct exam *exam, const char *method, const char *session, const char *route,
                json_t *body, json_t **ret_reply, struct failure *failure) {
    AUTO_JSON json_t *taken = body;
    AUTO_FREE char *root = session ? session_path_of(session) : NULL;
    AUTO_FREE char *path = format_string("%s%s", root ?: "", route);
    uint64_t began = monotonic_now();
    int result = client_call(&exam->invocation->client,
                             &(struct api_call){method, path, .json = taken}, ret_reply, failure);
    exam->time = monotonic_now() - began;
    return result;
}

static const char *keep(struct exam *exam, const json_t *session) {
    json_array_append(exam->made, json_object_get(session, "id"));
    return json_get_string(session, "id");
}

/* What it printed becomes the detail. */
static int run_probe(struct exam *exam, const char *session, const char *verb, const char *argument,
                     struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    AUTO_JSON json_t *body =
        json_pack("{s:[s, s, s*], s:s}", "argv", PROBE, verb, argument, "user", "root");
    AUTO_FREE char *root = session_path_of(session);
    AUTO_FREE char *path = format_string("%s/exec", root);
    if (client_call(&exam->invocation->client,
                    &(struct api_call){"POST", path, "Accept: application/json", body}, &reply,
                    failure) < 0)
        return failure->error;
    snprintf(exam->detail, sizeof exam->detail, "%s", json_get_string(reply, "stdout") ?: "");
    if (json_get_bool(reply, "timed_out"))
        return fail(failure, -ETIMEDOUT, "the guest has stalled");
    if (!json_is_integer(json_object_get(reply, "exit_code")) ||
        json_get_integer(reply, "exit_code"))
        return fail(failure, -EIO, "%.*s", (int)strcspn(exam->detail, "\n"),
                    *exam->detail ? exam->detail : "the probe has crashed");
    return 0;
}

static int read_host_clock(struct exam *exam, uint64_t *ret_time, struct failure *failure) {
    AUTO_JSON json_t *host = NULL;
    if (call(exam, "GET", NULL, "/v1/host", NULL, &host, failure) < 0)
        return failure->error;
    return parse_time(json_get_string(host, "time") ?: "", ret_time)
               ? 0
               : fail(failure, -EPROTO, "the daemon does not tell its time");
}

static int create(struct exam *exam, json_t *limits, const char **ret_id, struct failure *failure) {
    AUTO_JSON json_t *session = NULL;
    json_t *body =
        json_pack("{s:s*, s:s*, s:s, s:i, s:i, s:{s:s}, s:o*}", "tenant",
                  option_of(exam->invocation, "tenant"), "image",
                  option_of(exam->invocation, "image"), "size", "small", "timeout_s", SESSION_S,
                  "paused_ttl_s", SESSION_S, "labels", "mayfly", "doctor", "limits", limits);
    if (call(exam, "POST", NULL, "/v1/sessions", body, &session, failure) < 0)
        return failure->error;
    *ret_id = keep(exam, session);
    snprintf(exam->detail, sizeof exam->detail, "%s, by the path %s",
             json_get_string(session, "image"),
             json_get_string(json_object_get(session, "start"), "path"));
    return 0;
}

static int check_boot(struct exam *exam, struct failure *failure) {
    const char *id = NULL;
    if (create(exam, json_pack("{s:I}", "disk_bytes", (json_int_t)ODD_DISK_BYTES), &id, failure) <
        0)
        return failure->error;
    uint64_t time = exam->time;
    int result = call(exam, "DELETE", id, "", NULL, NULL, failure);
    exam->time = time;
    return result;
}

static int check_create(struct exam *exam, struct failure *failure) {
    return create(exam, NULL, &exam->session, failure);
}

static int check_command(struct exam *exam, struct failure *failure) {
    AUTO_FREE char *probe = helper_path("mayfly-probe");
    AUTO_FREE char *file_path = file_path_of(exam->session, PROBE);
    AUTO_FREE char *path = format_string("%s&mode=755", file_path);
    AUTO_FCLOSE FILE *file = open_upload(probe, failure);
    if (!file || client_call(&exam->invocation->client,
                             &(struct api_call){"PUT", path, .upload = file}, NULL, failure) < 0)
        return failure->error;
    uint64_t began = monotonic_now();
    int result = run_probe(exam, exam->session, "time", NULL, failure);
    exam->time = monotonic_now() - began;
    strcpy(exam->detail, "an uploaded program runs");
    return result;
}

static int check_jail(struct exam *exam, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    AUTO_BUFFER struct buffer names = {0};
    if (call(exam, "GET", exam->session, "/jail", NULL, &reply, failure) < 0)
        return failure->error;
    const json_t *checks = json_object_get(reply, "checks");
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        if (!equal(json_get_string(check, "result"), "ok"))
            return fail(failure, -EPERM, "%s", json_get_string(check, "detail"));
        buffer_printf(&names, "%s%s", i ? ", " : "", json_get_string(check, "name"));
    }
    exam->time = 0;
    snprintf(exam->detail, sizeof exam->detail, "it is isolated in %s", names.data ?: "");
    return 0;
}

static int check_cpus(struct exam *exam, struct failure *failure) {
    return run_probe(exam, exam->session, "cpus", NULL, failure);
}

static int check_registers(struct exam *exam, const char *session, struct failure *failure) {
    int result = run_probe(exam, session, "check", exam->holder, failure);
    snprintf(exam->detail, sizeof exam->detail, "all those of %s keep their values",
             exam->registers);
    return result;
}

static int check_pause(struct exam *exam, struct failure *failure) {
    if (run_probe(exam, exam->session, "hold", NULL, failure) < 0)
        return failure->error;
    sscanf(exam->detail, "%15s %15s", exam->holder, exam->registers);
    strcpy(exam->detail, "it is in the store");
    return call(exam, "POST", exam->session, "/pause", json_pack("{s:b}", "store", true), NULL,
                failure);
}

static int check_restore(struct exam *exam, struct failure *failure) {
    uint64_t stored_at = 0, now = 0;
    int result = read_host_clock(exam, &stored_at, failure);
    while (result == 0 && now < stored_at + STORED_FOR) {
        usleep(STORED_FOR / 10);
        result = read_host_clock(exam, &now, failure);
    }
    strcpy(exam->detail, "it has resumed from the store");
    return result ?: call(exam, "POST", exam->session, "/resume", NULL, NULL, failure);
}

static int check_resumed_registers(struct exam *exam, struct failure *failure) {
    return check_registers(exam, exam->session, failure);
}

static int check_fork(struct exam *exam, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    if (call(exam, "POST", exam->session, "/fork", NULL, &reply, failure) < 0)
        return failure->error;
    exam->child = keep(exam, json_array_get(json_object_get(reply, "items"), 0));
    strcpy(exam->detail, "it has one child");
    return 0;
}

static int check_forked_registers(struct exam *exam, struct failure *failure) {
    return check_registers(exam, exam->session, failure)
               ?: check_registers(exam, exam->child, failure);
}

static int compare_clocks(struct exam *exam, const char *session, struct failure *failure) {
    uint64_t before = 0, guest = 0, after = 0;
    if (read_host_clock(exam, &before, failure) < 0 ||
        run_probe(exam, session, "time", NULL, failure) < 0 ||
        read_host_clock(exam, &after, failure) < 0)
        return failure->error;
    parse_time(exam->detail, &guest);
    uint64_t error = guest < before ? before - guest : guest > after ? guest - after : 0;
    if (error > CLOCK_TOLERANCE)
        return fail(failure, -ERANGE, "the guest's is %.1f s %s the host's", (double)error / SECOND,
                    guest < before ? "behind" : "ahead of");
    return 0;
}

static int check_clock(struct exam *exam, struct failure *failure) {
    int result =
        compare_clocks(exam, exam->session, failure) ?: compare_clocks(exam, exam->child, failure);
    exam->time = 0;
    strcpy(exam->detail, "within a second of the host's, after the pause and in the child");
    return result;
}

static const struct {
    const char *name;
    int (*run)(struct exam *exam, struct failure *failure);
    const char *fix;
    bool is_needed; /* by those that follow */
} checks[] = {
    {"boot", check_boot, SEE_THE_LOG},
    {"create", check_create, SEE_THE_LOG, true},
    {"command", check_command, "Choose a tenant that allows root, with --tenant", true},
    {"jail", check_jail},
    {"two vCPUs", check_cpus,
     "Give the host two CPUs, and [size.small] two vCPUs. If it has them, boot it with "
     "clocksource=tsc"},
    {"pause", check_pause, "See to the store that [snapshots] names", true},
    {"restore", check_restore, SEE_THE_LOG, true},
    {"vector registers after a pause", check_resumed_registers, UPDATE_THE_HOST},
    {"fork", check_fork, SEE_THE_LOG, true},
    {"vector registers after a fork", check_forked_registers, UPDATE_THE_HOST},
    {"clock", check_clock,
     "Boot the host with clocksource=tsc, and let NTP slew its clock, not step it"},
};

void check_guests(struct invocation *invocation, struct report *report) {
    AUTO_JSON json_t *made = json_array();
    struct exam exam = {invocation, made};
    struct failure failure;
    const char *missing = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        exam.time = 0;
        if (missing) {
            report_add(report, "skipped", checks[i].name, 0, "%s has failed", missing);
        } else if (checks[i].run(&exam, &failure) == 0) {
            report_add(report, "ok", checks[i].name, exam.time, "%s", exam.detail);
        } else {
            report_add(report, "failed", checks[i].name, 0, "%s%s%s", failure.text,
                       checks[i].fix ? ". " : "", checks[i].fix ?: "");
            missing = checks[i].is_needed ? checks[i].name : NULL;
        }
    }
    for (size_t i = 0; i < json_array_size(made); i++) {
        const char *id = json_string_value(json_array_get(made, i));
        if (call(&exam, "DELETE", id, "", NULL, NULL, &failure) < 0)
            report_add(report, "failed", "delete", 0, "%s. Run: mayfly rm %s", failure.text, id);
    }
}
