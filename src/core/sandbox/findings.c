#include "core/sandbox/findings.h"

#include <stdarg.h>

void finding(struct findings *findings, enum verdict verdict, const char *topic, const char *format,
             ...) {
    static const char *const results[] = {"ok", "warning", "failed"};
    char text[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    findings->failures += verdict == VERDICT_FAILURE;
    if (findings->items)
        json_array_append_new(findings->items,
                              json_pack("{s:s, s:s, s:o}", "name", topic, "result",
                                        results[verdict], "detail", json_repaired_string(text)));
    if (findings->report)
        findings->report(verdict, topic, text);
}
