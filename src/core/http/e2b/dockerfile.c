#include "core/http/e2b/dockerfile.h"

#include <errno.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#define STEPS_MAX 1000
#define WORD_CHARS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define USUAL_USER "user"
#define USUAL_FOLDER "/home/user"

/* What the SDKs count on in any image. Without a package server, it does without. */
static const char provisioning[] =
    "for tool in bash sudo; do command -v $tool >/dev/null || missing=\"$missing $tool\"; done; "
    "[ -z \"$missing\" ] || { apt-get update && apt-get install -y --no-install-recommends "
    "$missing || "
    "apk add $missing || dnf install -y $missing || echo \"It goes on without$missing.\"; } "
    "2>/dev/null; "
    "[ -e /bin/bash ] || ln -s \"$(command -v bash || echo sh)\" /bin/bash; "
    "id user >/dev/null 2>&1 || useradd -m -s /bin/bash user || adduser -D -s /bin/bash user; "
    "mkdir -p /etc/sudoers.d && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user";

struct writer {
    struct buffer *text;
    const char *user, *written_user; /* the template's, and the Dockerfile's so far */
    struct failure *failure;
};

bool e2b_is_files_hash(const char *text) {
    return *text && strlen(text) <= 128 && has_only(text, LOWER_CASE_AND_DIGITS);
}

/* Takes the array. In this form, no character of it ends the instruction. */
static void write_array(struct writer *writer, const char *instruction, json_t *given) {
    AUTO_JSON json_t *words = given;
    buffer_printf(writer->text, "%s ", instruction);
    json_append(writer->text, words);
    buffer_printf(writer->text, "\n");
}

/* Variables in it are still replaced. */
static int write_quoted(struct writer *writer, const char *opening, const char *value) {
    if (strpbrk(value, "\r\n"))
        return fail(writer->failure, -EINVAL, "the value of %.80s has a line break", opening);
    buffer_printf(writer->text, "%s\"", opening);
    for (; *value; value++)
        buffer_printf(writer->text, "%s%c",
                      *value == '"' || (*value == '\\' && value[1] != '$') ? "\\" : "", *value);
    buffer_printf(writer->text, "\"\n");
    return 0;
}

static int check_user(struct writer *writer, const char *user) {
    return *user && has_only(user, WORD_CHARS "-.:")
               ? 0
               : fail(writer->failure, -EINVAL, "\"%.80s\" is no user's name", user);
}

static int write_user(struct writer *writer, const char *user) {
    if (!equal(user, writer->written_user))
        buffer_printf(writer->text, "USER %s\n", writer->written_user = user);
    return check_user(writer, user);
}

static int write_variable(struct writer *writer, const char *name, const char *value) {
    AUTO_FREE char *opening = format_string("ENV %s=", name);
    return *name && has_only(name, WORD_CHARS "-.")
               ? write_quoted(writer, opening, value)
               : fail(writer->failure, -EINVAL, "\"%.80s\" is no variable's name", name);
}

static const char *argument(const json_t *step, size_t index) {
    return json_string_value(json_array_get(json_object_get(step, "args"), index)) ?: "";
}

/* The upload has only what a pattern has matched, so the folder above the pattern stands for it. */
static int write_copy(struct writer *writer, const json_t *step) {
    const char *source = argument(step, 0), *mode = argument(step, 3),
               *hash = json_get_string(step, "filesHash") ?: "",
               *owner = *argument(step, 2) ? argument(step, 2) : writer->user;
    if (!e2b_is_files_hash(hash) || !has_only(mode, "01234567"))
        return fail(writer->failure, -EINVAL, "it needs a \"filesHash\", and any mode in octal");
    size_t size = strcspn(source, "*?[{");
    while (source[size] && size > 0 && source[size] != '/')
        size--;
    AUTO_FREE char *instruction =
        format_string("COPY --chown=%s%s%s", owner, *mode ? " --chmod=" : "", mode);
    write_array(writer, instruction,
                json_pack("[o, s]", json_sprintf(STEP_FILES "%s/%.*s", hash, (int)size, source),
                          argument(step, 1)));
    return check_user(writer, owner);
}

static int write_step(struct writer *writer, const json_t *step) {
    const char *type = json_get_string(step, "type"), *first = argument(step, 0);
    int result = 0;
    if (equal(type, "RUN")) {
        result = write_user(writer, *argument(step, 1) ? argument(step, 1) : writer->user);
        write_array(writer, "RUN", json_pack("[s, s, s]", "/bin/bash", "-c", first));
    } else if (equal(type, "ENV") || equal(type, "ARG")) {
        for (size_t i = 0; i < json_array_size(json_object_get(step, "args")) && result == 0;
             i += 2)
            result = write_variable(writer, argument(step, i), argument(step, i + 1));
    } else if (equal(type, "WORKDIR")) {
        result = write_user(writer, writer->user) ?: write_quoted(writer, "WORKDIR ", first);
    } else if (equal(type, "USER")) {
        result = check_user(writer, writer->user = first);
    } else {
        result = equal(type, "COPY") ? write_copy(writer, step)
                                     : fail(writer->failure, -EINVAL, "its type is unknown");
    }
    return result;
}

static int write_opening(struct writer *writer, const struct image *base) {
    bool goes_on = base && json_get_bool(base->manifest, "is_template");
    writer->user = goes_on ? base->user : USUAL_USER;
    /* mayfly's own images have all that. */
    if (!goes_on && (!base || base->id)) {
        write_user(writer, "0");
        write_array(writer, "RUN", json_pack("[s, s, s]", "/bin/sh", "-c", provisioning));
    }
    return write_quoted(writer, "WORKDIR ", goes_on ? base->cwd : USUAL_FOLDER);
}

int e2b_write_dockerfile(const json_t *steps, const struct image *base, struct buffer *text,
                         struct failure *failure) {
    struct writer writer = {text, .failure = failure};
    bool is_forced = false;
    if (json_array_size(steps) > STEPS_MAX)
        return fail(failure, -EINVAL, "a template may have %d steps", STEPS_MAX);
    if (write_opening(&writer, base) < 0)
        return failure->error;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (!is_forced && (is_forced = json_get_bool(json_array_get(steps, i), "force"))) {
            char mark[21];
            random_id(mark, sizeof mark);
            buffer_printf(text, "LABEL uncached=%s\n", mark);
        }
        AUTO_FREE char *place = format_string("step %zu", i + 1);
        if (write_step(&writer, json_array_get(steps, i)) < 0)
            return fail_within(failure, place);
    }
    return write_user(&writer, writer.user);
}
