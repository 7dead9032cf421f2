#include "isolation/gvisor/runsc.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/program.h"
#include "mayfly/vmm_protocol.h"

/* systrap has replaced ptrace, and is several times faster. The kvm platform is never chosen: a
 * host that can run it can run our own VMM. */
int runsc_read_flags(const char *help, uint32_t *ret_flags, struct failure *failure) {
    static const char *const needed[] = {"-overlay2", "-ignore-cgroups", "-file-access-mounts",
                                         "-platform "};
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (!strstr(help, needed[i]))
            return fail(failure, -ENOTSUP,
                        "this runsc has no -%s. Install release 20221219 or later", needed[i]);
    *ret_flags = strstr(help, "systrap") ? VMM_FLAG_SYSTRAP : 0;
    return 0;
}

int runsc_probe(const char *path, uint32_t *ret_flags, struct failure *failure) {
    if (access(path, X_OK) < 0)
        return fail_errno(failure, "install runsc, or set [guest] runsc; cannot run %s", path);
    AUTO_BUFFER struct buffer help = {0};
    if (program_capture((const char *[]){path, "flags", NULL}, &help, failure) < 0)
        return failure->error;
    return runsc_read_flags(help.data, ret_flags, failure);
}
