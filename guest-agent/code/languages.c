#include "guest-agent/code/languages.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "guest-agent/platform.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define DRIVERS AGENT_RUN_DIR "/drivers"
/* The beginnings of names that the C library, and the usual native libraries, read as they load. */
#define EARLY_FOR_ALL                                                                        \
    " LD_ LANG LC_ LOCPATH TZ HOME TMP TEMP XDG_ MALLOC_ GLIBC_ GCONV_ OPENSSL_ OMP_ GOMP_ " \
    "OPENBLAS_"                                                                              \
    " GOTO_ MKL_ BLIS_ FONTCONFIG_"
#define EARLY_FOR_NODE "NODE_ UV_ ICU_ NO_COLOR FORCE_COLOR" EARLY_FOR_ALL

/* Each file's name, its size and its bytes; and then an empty name. */
#define EMBED_AS(name, path) ".asciz \"" name "\"\n.long 2f - 1f\n1: .incbin \"" path "\"\n2:\n"
#define EMBED(name) EMBED_AS(name, DRIVERS_DIR "/" name)
// clang-format off
__asm__(".pushsection .rodata\n"
        "driver_files:\n"
        EMBED("python.py") EMBED("mayfly_display.py") EMBED("mayfly_events.py")
        EMBED("mayfly_imports.py") EMBED("mayfly_magics.py") EMBED("mayfly_ipython.py")
        EMBED("mayfly_charts.py") EMBED("JavaDriver.java") EMBED("typescript.js")
        EMBED("javascript.js") EMBED("mayfly_modules.js")
        EMBED("r.R") EMBED("bash.sh") EMBED_AS("reseed-openssl.so", RESEEDER)
        ".byte 0\n"
        ".popsection");
// clang-format on
extern const char driver_files[];

static const struct language languages[] = {
    {"python", "python3", "-u", "python.py", "PYTHON MPL NPY_ NUMPY_" EARLY_FOR_ALL},
    {"javascript", "node", "--expose-internals", "javascript.js", EARLY_FOR_NODE},
    {"typescript", "node", "--expose-internals", "typescript.js", EARLY_FOR_NODE},
    {"java", "java", "-XX:+UseSerialGC", "JavaDriver.java", "JAVA_ JDK_ CLASSPATH" EARLY_FOR_ALL},
    {"r", "Rscript", "--no-restore", "r.R", "R_" EARLY_FOR_ALL},
    {"bash", "bash", "--norc", "bash.sh", "BASH SHELLOPTS POSIXLY_CORRECT" EARLY_FOR_ALL},
};

const struct language *language_find(const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
        if (equal(name, languages[i].name))
            return &languages[i];
    return NULL;
}

bool language_reads_early(const struct language *language, const char *variable) {
    for (const char *word = language->early_variables; *word; word += strspn(word, " ")) {
        size_t size = strcspn(word, " ");
        if (strncmp(variable, word, size) == 0)
            return true;
        word += size;
    }
    return false;
}

char *language_locate(const struct language *language, const json_t *environment) {
    AUTO_FREE char *folders = copy_string(json_get_string(environment, "PATH") ?: "");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *place = format_string("%s/%s", folder, language->program);
        if (access(place, X_OK) == 0)
            return copy_string(place);
    }
    return NULL;
}

static int write_drivers(void) {
    static bool is_done;
    mkdir(DRIVERS, 0755);
    uint32_t size;
    for (const char *name = driver_files, *text; *name && !is_done; name = text + size) {
        text = name + strlen(name) + 1 + sizeof size;
        memcpy(&size, text - sizeof size, sizeof size);
        AUTO_FREE char *path = format_string(DRIVERS "/%s", name);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444);
        int result = fd < 0 ? -errno : write_all(fd, text, size);
        if (result < 0)
            return result;
    }
    is_done = true;
    return 0;
}

json_t *language_prepare(const struct language *language, const json_t *environment,
                         struct failure *failure) {
    AUTO_FREE char *program = language_locate(language, environment);
    if (!program) {
        fail(failure, -EINVAL, "\"language\": this image has no interpreter for %s",
             language->name);
        return NULL;
    }
    int result = write_drivers();
    if (result < 0) {
        fail_because(failure, result, "cannot store the interpreters' drivers");
        return NULL;
    }
    return json_pack("[s, s, s+]", language->program, language->option, DRIVERS "/",
                     language->driver);
}
