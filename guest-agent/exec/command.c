#include "guest-agent/exec/command.h"

#include <fcntl.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "guest-agent/platform.h"

/* Linux takes at most 128 KiB in one argument. A longer command becomes a script. */
#define ARGUMENT_MAX (100 * KIB)

__asm__(".pushsection .rodata\n"
        "python_driver: .incbin \"" DRIVERS_DIR "/python.py\"\n"
        ".byte 0\n"
        ".popsection");
extern const char python_driver[];

static const struct language {
    const char *name, *program, *extension;
    const char *driver; /* source to run with -c, which runs the cell */
} languages[] = {
    {"python", "python3", "py", python_driver},
    {"javascript", "node", "js", NULL},
    {"r", "Rscript", "R", NULL},
    {"bash", "bash", "sh", NULL},
};

static bool is_installed(const char *program) {
    static const char *const folders[] = {"/usr/bin", "/bin", "/usr/local/bin"};
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        AUTO_FREE char *path = format_string("%s/%s", folders[i], program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static void add(struct command *command, const char *argument) {
    json_array_append_new(command->argv, json_string(argument));
}

static int add_script(struct command *command, const json_t *source, const char *extension,
                      uint64_t number, const struct account *account, struct failure *failure) {
    command->script = format_string(AGENT_RUN_DIR "/exec-%lu.%s", number, extension);
    add(command, command->script);
    AUTO_CLOSE int fd = open(command->script, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0 || fchown(fd, account->uid, account->gid) < 0 ||
        write_all(fd, json_string_value(source), json_string_length(source)) < 0)
        return fail_errno(failure, "cannot store the code");
    return 0;
}

static int prepare_code(struct command *command, const json_t *request, uint64_t number,
                        const struct account *account, struct failure *failure) {
    const char *name = json_get_string(request, "language") ?: "python";
    for (const struct language *language = languages; language < languages + ARRAY_SIZE(languages);
         language++) {
        if (!equal(name, language->name) || !is_installed(language->program))
            continue;
        add(command, language->program);
        if (language->driver) {
            add(command, "-c");
            add(command, language->driver);
            command->reports_events = true;
        }
        return add_script(command, json_object_get(request, "code"), language->extension, number,
                          account, failure);
    }
    return fail(failure, -EINVAL, "\"language\": this image has no interpreter for %s", name);
}

int command_prepare(struct command *command, const json_t *request, uint64_t number,
                    const struct account *account, struct failure *failure) {
    *command = (struct command){.argv = json_array()};
    if (json_array_extend(command->argv, json_object_get(request, "argv")) == 0)
        return 0;
    json_t *line = json_object_get(request, "command");
    if (!line)
        return prepare_code(command, request, number, account, failure);

    add(command, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    if (json_get_bool(request, "login"))
        add(command, "-l");
    if (json_string_length(line) > ARGUMENT_MAX)
        return add_script(command, line, "sh", number, account, failure);
    add(command, "-c");
    add(command, "--");
    json_array_append(command->argv, line);
    return 0;
}

void command_free(struct command *command) {
    if (command->script)
        unlink(command->script);
    free(command->script);
    json_decref(command->argv);
    *command = (struct command){0};
}
