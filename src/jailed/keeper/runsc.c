#include "jailed/keeper/runsc.h"

#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/program.h"
#include "lib/random.h"
#include "mayfly/gvisor_jail.h"

#define ARGUMENTS_MAX 32

/* The limits are on the jail's cgroup, and the disk is the jail's overlay, so runsc adds neither.
 * The kvm platform is never chosen: a host that can run it can run our own VMM. */
static const char *const options[] = {
    JAIL_RUNSC,
    ("--root=" BUNDLE "/state"),
    "--platform=systrap",
    "--network=sandbox",
    "--ignore-cgroups",
    "--overlay2=none",
    "--file-access-mounts=exclusive",
    "--panic-log=/proc/self/fd/2",
    /* The kernel then runs as nobody, and can open no file itself. */
    "--directfs=false",
    /* The agent keeps each command in a cgroup, and no command can kill it. */
    "--in-sandbox-cgroup=v2",
    "--signal-unkillable-policy=linux",
    /* For sudo. It gives the guest's root, and nothing on the host. */
    "--allow-suid",
    /* A restore lays the files out afresh, and the guest's numbers for them must stay distinct. */
    "--inode-numbers=virtual",
    /* Connections within the guest go on in a copy. */
    "--allow-connected-on-save",
    /* The bundle is ours, and a later release may write another. */
    "--restore-spec-validation=ignore",
};

static void list_arguments(const char *const *words, const char *argv[static ARGUMENTS_MAX]) {
    size_t count = ARRAY_SIZE(options);
    memcpy(argv, options, sizeof options);
    while (*words)
        argv[count++] = *words++;
    argv[count++] = "guest";
    argv[count] = NULL;
}

_Noreturn void runsc_become(const char *const *words) {
    const char *argv[ARGUMENTS_MAX];
    list_arguments(words, argv);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(JAIL_RUNSC, (char *const *)argv);
    perror("cannot run runsc");
    _exit(EXIT_FAILURE);
}

int runsc_run(const char *const *words, struct failure *failure) {
    const char *argv[ARGUMENTS_MAX];
    list_arguments(words, argv);
    AUTO_BUFFER struct buffer output = {0};
    return program_capture(argv, &output, failure);
}

/* Which of them go is left to chance, so that sandboxes which start together spread out. */
int runsc_keep_to_cpus(unsigned count) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return -errno;
    for (uint16_t chance; (unsigned)CPU_COUNT(&cpus) > count;) {
        random_bytes(&chance, sizeof chance);
        unsigned cpu = 0;
        for (int left = chance % CPU_COUNT(&cpus); !CPU_ISSET(cpu, &cpus) || left-- > 0;)
            cpu++;
        CPU_CLR(cpu, &cpus);
    }
    return sched_setaffinity(0, sizeof cpus, &cpus) < 0 ? -errno : 0;
}

/* Returns whether there was any thread to free. */
static bool free_threads(const cpu_set_t *all) {
    glob_t threads = {0};
    bool found = false;
    glob("/proc/[0-9]*/task/*", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        cpu_set_t own;
        found |= sched_getaffinity(thread, sizeof own, &own) == 0 && !CPU_EQUAL(&own, all) &&
                 sched_setaffinity(thread, sizeof *all, all) == 0;
    }
    globfree(&threads);
    return found;
}

/* Again and again, since a thread that is not yet free may start another. */
void runsc_free_cpus(void) {
    cpu_set_t all;
    for (int tries = 0; tries < 100 && sched_getaffinity(0, sizeof all, &all) == 0; tries++)
        if (!free_threads(&all))
            return;
}
