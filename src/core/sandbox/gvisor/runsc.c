#include "core/sandbox/gvisor/runsc.h"

#include <glob.h>
#include <libgen.h>
#include <string.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/program.h"
#include "lib/runsc_folder.h"
#include "lib/text.h"
#include "mayfly/gvisor_jail.h"

#define DIGITS "0123456789"
#define DATE_DIGITS 8
#define REMEDY "Install the package mayfly-runsc, and take [guest] runsc out of the config"

uint64_t runsc_installed;

int runsc_read_release(const char *version, uint64_t *ret_release, struct failure *failure) {
    const char *date = version + strcspn(version, DIGITS);
    while (*date && strspn(date, DIGITS) != DATE_DIGITS) {
        date += strspn(date, DIGITS);
        date += strcspn(date, DIGITS);
    }
    uint64_t release = strtoull(date, NULL, 10);
    if (release < RUNSC_OLDEST)
        return fail(failure, -ENOTSUP,
                    "this is %.*s, and mayfly needs release %d or later. " REMEDY,
                    (int)MIN(strcspn(version, "\n"), 80), version, RUNSC_OLDEST);
    *ret_release = release;
    return 0;
}

int runsc_probe(const char *path, uint64_t *ret_release, struct failure *failure) {
    if (access(path, X_OK) < 0)
        return fail(failure, -errno, "cannot run %s. " REMEDY, path);
    AUTO_BUFFER struct buffer version = {0};
    if (program_capture((const char *[]){path, "--version", NULL}, &version, failure) < 0 ||
        runsc_read_release(version.data, ret_release, failure) < 0)
        return failure->error;
    AUTO_FREE char *folder = runsc_folder(path, 0);
    AUTO_FREE char *kernel = format_string("%s" JAIL_SIDECARS "/gvisor_sentry", folder);
    return access(kernel, X_OK) < 0
               ? fail(failure, -errno, "there is no %s. Put that folder of gVisor's release there",
                      kernel)
               : 0;
}

json_t *runsc_releases(const char *path) {
    json_t *releases = json_pack("[I]", (json_int_t)runsc_installed);
    AUTO_FREE char *folder = runsc_folder(path, 0);
    AUTO_FREE char *pattern = format_string("%s/[0-9]*" JAIL_RUNSC, dirname(folder));
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        uint64_t release;
        if (parse_number(basename(dirname(found.gl_pathv[i])), 10, &release) &&
            release != runsc_installed)
            json_array_append_new(releases, json_integer((json_int_t)release));
    }
    globfree(&found);
    return releases;
}
