#include "core/sandbox/warm_up.h"

#include <string.h>

#include "core/sandbox/command.h"
#include "lib/log.h"

/* Importing a big library takes longer than any step of a start. */
#define PATIENCE_FACTOR 10
#define COMPLAINT_BYTES 400

/* Its arguments are the image's two commands. The first may be a server, or leave one behind. */
static const char start_script[] =
    "log=/tmp/start.log shell=$(command -v bash || echo sh)\n"
    "$shell -c \"$1\" >$log 2>&1 &\n"
    "pid=$!\n"
    "until $shell -c \"$2\" >/dev/null 2>&1; do\n"
    "    if [ $pid ] && ! kill -0 $pid 2>/dev/null; then\n"
    "        wait $pid || { status=$?; tail -c 300 $log; exit $status; }\n"
    "        pid=\n"
    "    fi\n"
    "    sleep 0.1\n"
    "done\n";

struct step {
    struct command command;
    char output[COMPLAINT_BYTES];
};

static void on_output(struct command *command, const char *data, size_t size) {
    struct step *step = CONTAINER_OF(command, struct step, command);
    size_t kept = strlen(step->output);
    memcpy(step->output + kept, data, MIN(size, sizeof step->output - kept - 1));
}

/* Takes `request`. */
WAITS static int run(struct sandbox *sandbox, const struct image *image, json_t *request,
                     struct step *step, struct failure *failure) {
    json_object_update_new(request, json_pack("{s:s, s:s, s:s, s:O, s:i}", "id", "warm-up", "user",
                                              image->user, "cwd", image->cwd, "env", image->env,
                                              "max_output_bytes", COMPLAINT_BYTES));
    step->command = (struct command){
        PATIENCE_FACTOR * isolation_settings()->start_timeout_s * SECOND, on_output};
    return command_run(sandbox, request, &step->command, failure);
}

/* A session is whole without it. */
WAITS static int run_warm_up(struct sandbox *sandbox, const struct image *image, json_t *request,
                             struct failure *failure) {
    struct step step = {0};
    int result = run(sandbox, image, request, &step, failure);
    if (step.command.exit_code != 0 && !sandbox->is_clone && image->warm_up)
        log_warning("a warm-up of %s has exited with %ld", image->reference,
                    step.command.exit_code);
    return result;
}

WAITS static int run_start_command(struct sandbox *sandbox, const struct image *image,
                                   struct failure *failure) {
    const uint64_t limit_s = isolation_settings()->start_timeout_s * PATIENCE_FACTOR / 2;
    struct step step = {0};
    json_t *request =
        json_pack("{s:[s, s, s, s, s, s], s:I}", "argv", "sh", "-c", start_script, "start",
                  image->start, image->ready ?: "true", "timeout_ms", (json_int_t)limit_s * 1000);
    if (run(sandbox, image, request, &step, failure) < 0)
        return failure->error;
    if (step.command.timed_out)
        return fail(failure, -EINVAL,
                    "\"image\": the ready command of %s has not succeeded in %lu s",
                    image->reference, limit_s);
    return step.command.exit_code == 0
               ? 0
               : fail(failure, -EINVAL,
                      "\"image\": the start command of %s has exited with %ld: %s",
                      image->reference, step.command.exit_code, step.output);
}

int sandbox_run_start_command(struct sandbox *sandbox, const struct image *image,
                              struct failure *failure) {
    if (!image->start || sandbox->is_clone || sandbox->has_run_start_command)
        return 0;
    sandbox->has_run_start_command = true;
    sandbox->stage = "start command";
    return run_start_command(sandbox, image, failure);
}

int sandbox_restart_processes(struct sandbox *sandbox, const struct image *image,
                              struct failure *failure) {
    struct step step = {{isolation_settings()->answer_timeout_s * SECOND, on_output}};
    json_t *request = json_pack("{s:s, s:s, s:s, s:[s, s, s]}", "id", "restart", "user", "root",
                                "cwd", "/", "argv", "sh", "-c", "kill -9 -1; exit 0");
    if (command_run(sandbox, request, &step.command, failure) < 0)
        return failure->error;
    if (step.command.exit_code != 0)
        return fail(failure, -EINVAL, "its processes cannot be ended: %s", step.output);
    return image && image->start ? run_start_command(sandbox, image, failure) : 0;
}

/* A clone's interpreters have loaded all already, and only take their first cell's page faults. */
int sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                    struct failure *failure) {
    /* A new tag replaces the manifest, which `command` may point into. */
    AUTO_JSON json_t *manifest = json_incref(image->manifest);
    json_t *interpreters = json_object_get(manifest, "interpreters");
    const char *language;
    json_t *cells;
    if (sandbox_run_start_command(sandbox, image, failure) < 0)
        return failure->error;
    sandbox->stage = "warm-up";
    int result = run_warm_up(sandbox, image,
                             command ? json_pack("{s:s}", "command", command)
                                     : json_pack("{s:[s]}", "argv", "true"),
                             failure);
    json_object_foreach (interpreters, language, cells) {
        const char *exercise = json_get_string(cells, "exercise"),
                   *preload = sandbox->is_clone ? NULL : json_get_string(cells, "preload");
        if (result == 0 && (exercise || !sandbox->is_clone))
            result = run_warm_up(sandbox, image,
                                 json_pack("{s:s, s:s, s:s++}", "language", language, "flags",
                                           sandbox->is_clone ? "w" : "wf", "code", preload ?: "",
                                           "\n", exercise ?: ""),
                                 failure);
    }
    return result;
}
