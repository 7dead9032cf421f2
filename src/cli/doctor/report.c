#include "cli/doctor/report.h"

#include <stdarg.h>
#include <stdlib.h>

#include "cli/table.h"
#include "lib/clock.h"
#include "lib/text.h"

void report_add(struct report *report, const char *result, const char *name, uint64_t time,
                const char *format, ...) {
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    /* Some of it is a guest's. */
    for (char *each = detail; *each; each++)
        *each = *each >= ' ' && *each <= '~' ? *each : ' ';

    double ms = (double)time / MILLISECOND;
    report->failures += equal(result, "failed");
    report->warnings += equal(result, "warning");
    json_array_append_new(report->checks,
                          json_pack("{s:s, s:s, s:s, s:o*}", "name", name, "result", result,
                                    "detail", detail, "ms", time ? json_real(ms) : NULL));
    if (report->wants_json)
        return;
    printf("%-8s %s: %s", equal(result, "failed") ? "FAILED" : result, name, detail);
    if (time)
        printf(" (%.1f ms)", ms);
    puts("");
    fflush(stdout);
}

int report_finish(const struct report *report, const json_t *host) {
    AUTO_JSON json_t *whole =
        json_pack("{s:b, s:s?, s:s?, s:O}", "passed", report->failures == 0, "host",
                  json_get_string(host, "host"), "isolation", json_get_string(host, "isolation"),
                  "checks", report->checks);
    if (report->wants_json)
        print_json(whole, true);
    else
        printf("\n%s Failures: %u. Warnings: %u.\n",
               report->failures ? "This host is not ready." : "This host is ready.",
               report->failures, report->warnings);
    return report->failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
