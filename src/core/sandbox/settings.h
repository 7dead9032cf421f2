/* What the operator decides about isolation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HOST_NAME_MAX_CHARS 24

/* Ends with NULL. */
extern const char *const limit_names[];

struct isolation_settings {
    char *host; /* begins every id */
    char *kind; /* kvm, gvisor or auto */
    char *cpu;  /* one of cpu_template_names */
    char *cgroup, *kernel, *runsc, *images_dir, *state_dir;
    uint64_t first_uid;
    uint64_t unenforced; /* a bit for each of limit_names that the host may lack */
    uint64_t start_timeout_s, answer_timeout_s;
    bool base_snapshots;
};

void isolation_configure(const struct isolation_settings *settings);
const struct isolation_settings *isolation_settings(void);
