#include "cli/outcome.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/verb.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"

int exit_status_of(const json_t *exit) {
    const json_t *refused = json_object_get(exit, "refused");
    for (size_t i = 0; i < json_array_size(refused); i++)
        log_warning("%s was refused: %s",
                    json_get_string(json_array_get(refused, i), "destination") ?: "",
                    json_get_string(json_array_get(refused, i), "detail") ?: "");
    if (json_get_bool(exit, "timed_out")) {
        log_error("the command timed out; --timeout gives it longer");
        return EXIT_TIMED_OUT;
    }
    if (json_get_string(exit, "terminated"))
        log_error("the session ended under the command: %s",
                  json_get_string(exit, "cause") ?: json_get_string(exit, "terminated"));
    else if (json_get_bool(exit, "oom_killed"))
        log_warning("the session ran out of memory; --size or --memory gives it more");
    return (int)json_get_integer(exit, "exit_code");
}

static const struct chart_form {
    const char *type, *extension;
    bool is_text;
} forms[] = {
    {"image/png", "png"},       {"image/jpeg", "jpg"},          {"image/gif", "gif"},
    {"application/pdf", "pdf"}, {"image/svg+xml", "svg", true},
};

static const struct chart_form *form_of(const json_t *bundle) {
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
        if (json_get_string(bundle, forms[i].type))
            return &forms[i];
    return NULL;
}

bool result_is_chart(const json_t *bundle) {
    return form_of(bundle) != NULL;
}

int chart_save(const json_t *bundle, const char *folder, struct failure *failure) {
    static unsigned number;
    const struct chart_form *form = form_of(bundle);
    const char *given = json_get_string(bundle, form->type);
    AUTO_BUFFER struct buffer bytes = {0};
    if (form->is_text)
        buffer_printf(&bytes, "%s", given);
    else if (!append_unbase64(&bytes, given))
        return fail(failure, -EINVAL, "a result's %s is not base64", form->type);
    for (;;) {
        AUTO_FREE char *path = format_string("%s/chart-%u.%s", folder, ++number, form->extension);
        int result = make_parents(path);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
        if (fd < 0 && errno == EEXIST)
            continue;
        result = fd < 0 ? result ?: -errno : write_all(fd, bytes.data, bytes.size);
        if (result < 0)
            return fail_because(failure, result, "cannot write %s", path);
        log_info("saved %s", path);
        return 0;
    }
}
