#include "core/session/settings.h"

#include <strings.h>

static const struct session_settings *current;

void sessions_configure(const struct session_settings *settings) {
    current = settings;
}

const struct session_settings *session_settings(void) {
    return current;
}

const struct size *size_find(const struct session_settings *settings, const char *name) {
    for (size_t i = 0; i < settings->size_count; i++)
        if (strcasecmp(settings->sizes[i].name, name) == 0)
            return &settings->sizes[i];
    return NULL;
}

struct shape shape_of(const struct image *image, const struct size *size) {
    return (struct shape){image,
                          size->vcpus,
                          size->memory_bytes,
                          size->disk_bytes,
                          isolation->fixes_process_limit ? size->processes : 0,
                          .disk_rate = size->disk_rate};
}
