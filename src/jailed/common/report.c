#include "jailed/common/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/message.h"
#include "mayfly/vmm_protocol.h"

static _Atomic int core = -1;

void report_to(int connection) {
    core = connection;
}

static void report_plainly(enum vmm_report_kind kind) {
    struct vmm_report report = {.version = VMM_PROTOCOL_VERSION, .kind = kind};
    message_send(core, &report, sizeof report, NULL);
}

void report_done(void) {
    report_plainly(VMM_DONE);
}

void report_memory(bool is_short) {
    report_plainly(is_short ? VMM_SHORT_OF_MEMORY : VMM_RELIEVED);
}

static noreturn void leave(const struct vmm_report *report) {
    message_send(core, report, sizeof *report, NULL);
    _exit(EXIT_FAILURE);
}

noreturn void stop(const char *format, ...) {
    struct vmm_report report = {.version = VMM_PROTOCOL_VERSION, .kind = VMM_STOPPED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report.text, sizeof report.text, format, arguments);
    va_end(arguments);
    leave(&report);
}

static noreturn void stop_as(enum vmm_report_kind kind, const char *why) {
    struct vmm_report report = {.version = VMM_PROTOCOL_VERSION, .kind = kind};
    snprintf(report.text, sizeof report.text, "%s", why);
    leave(&report);
}

noreturn void stop_for_quota(const char *why) {
    stop_as(VMM_OVER_QUOTA, why);
}

noreturn void stop_as_incompatible(const char *why) {
    stop_as(VMM_INCOMPATIBLE, why);
}

int must(int result, const char *what) {
    if (result < 0)
        stop("%s: %s", what, strerrordesc_np(-result));
    return result;
}

int must_call(int result, const char *what) {
    return must(result < 0 ? -errno : result, what);
}
