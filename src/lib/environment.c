#include "lib/environment.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

void environment_overlay(json_t *variables, json_t *upper) {
    const char *lower_path = json_get_string(variables, "PATH"),
               *upper_path = json_get_string(upper, "PATH");
    AUTO_FREE char *entries = lower_path && upper_path ? copy_string(upper_path) : NULL;
    AUTO_BUFFER struct buffer path = {0};
    /* Only once, so that it cannot grow past the sum of both. */
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));) {
        bool refers = lower_path && (equal(entry, "$PATH") || equal(entry, "${PATH}"));
        buffer_printf(&path, "%s%s", refers ? lower_path : entry, rest ? ":" : "");
        lower_path = refers ? NULL : lower_path;
    }
    json_object_update(variables, upper);
    if (entries)
        json_object_set_new(variables, "PATH", json_string(path.data));
}
