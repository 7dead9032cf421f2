#include "core/sandbox/settings.h"

#include <stddef.h>

const char *const limit_names[] = {"cpu", "memory", "processes", "disk_rate", "disk", NULL};

static const struct isolation_settings *current;

void isolation_configure(const struct isolation_settings *settings) {
    current = settings;
}

const struct isolation_settings *isolation_settings(void) {
    return current;
}
