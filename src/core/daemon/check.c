#include "core/daemon/check.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include "core/daemon/privileges.h"
#include "core/daemon/reload.h"
#include "core/sandbox/isolation.h"
#include "core/sandbox/requirements.h"
#include "core/storage/service.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

/* For the database, the base snapshots and a few sessions' disks. */
#define FREE_DISK_WANTED (10 * GIB)
/* Generous, for either kind of isolation. */
#define TASKS_PER_SESSION 64
#define FILES_PER_SESSION 256

/* What only root could find out. */
static json_t *found_at_start;

static void print_finding(enum verdict verdict, const char *topic, const char *text) {
    static const char *const labels[] = {"ok", "warning", "FAILED"};
    printf("%-8s %s: %s\n", labels[verdict], topic, text);
}

static void log_finding(enum verdict verdict, const char *topic, const char *text) {
    if (verdict != VERDICT_OK)
        log_message(verdict == VERDICT_FAILURE ? LEVEL_ERROR : LEVEL_WARNING, "%s: %s", topic,
                    text);
}

/* Zero if the kernel has no such setting. */
static uint64_t kernel_number(const char *path) {
    char text[32];
    read_text(AT_FDCWD, path, text, sizeof text);
    return strtoull(text, NULL, 10);
}

static void check_config(const struct config *config, struct findings *findings) {
    struct core_user user;
    struct failure failure;
    struct named_files files = {0};
    if (core_user_find(config, &user, &failure) < 0 ||
        named_files_read(config, &files, &failure) < 0 ||
        storage_check(&config->store, &failure) < 0)
        finding(findings, VERDICT_FAILURE, "config", "%s", failure.text);
    else
        finding(findings, VERDICT_OK, "config", "it is valid, and the core will have uid %u",
                user.uid);
    named_files_free(&files);
    if (images_load(config->isolation.images_dir, &failure) < 0 ||
        config_check_images(config, &failure) < 0 ||
        isolation_check_images(&config->isolation, &failure) < 0)
        finding(findings, VERDICT_FAILURE, "images", "%s", failure.text);
    else
        finding(findings, VERDICT_OK, "images", "the default is %s",
                image_find(config->sessions.default_image)->reference);
}

static void check_kernel_limit(const char *name, const char *path, uint64_t wanted,
                               struct findings *findings) {
    uint64_t value = kernel_number(path);
    if (value < wanted)
        finding(findings, VERDICT_WARNING, name,
                "%lu is low for as many sessions as this host admits. Run: sysctl %s=%lu", value,
                name, wanted);
    else
        finding(findings, VERDICT_OK, name, "%lu", value);
}

static void check_off(const char *topic, bool is_on, const char *advice,
                      struct findings *findings) {
    finding(findings, is_on ? VERDICT_WARNING : VERDICT_OK, topic, "%s%s",
            is_on ? "on, so " : "off", is_on ? advice : "");
}

static void check_sharing(struct findings *findings) {
    struct sysinfo system;
    check_off("SMT", kernel_number("/sys/devices/system/cpu/smt/active") == 1,
              "sessions can share a core's caches. Boot with nosmt", findings);
    check_off("KSM", kernel_number("/sys/kernel/mm/ksm/run") == 1,
              "one session can probe for another's pages. Run: echo 2 > /sys/kernel/mm/ksm/run",
              findings);
    check_off("swap", sysinfo(&system) == 0 && system.totalswap > 0,
              "a session's memory can reach the disk. Run: swapoff -a", findings);
}

static void check_listener(const struct config *config, struct findings *findings) {
    bool is_local = after_prefix(config->listen, "127.") || after_prefix(config->listen, "[::1]") ||
                    after_prefix(config->listen, "localhost");
    if (is_local || *config->tls_key)
        finding(findings, VERDICT_OK, "listen", "%s", is_local ? "on loopback" : "with TLS");
    else
        finding(findings, VERDICT_WARNING, "listen",
                "tokens cross the network in clear. Set [tls] certificate and key");
}

static void check_disk(const char *state_dir, struct findings *findings) {
    struct statvfs disk;
    char *folder = strdupa(state_dir);
    while (statvfs(folder, &disk) < 0 && !equal(folder, "/"))
        folder = dirname(folder);
    uint64_t available = disk.f_bavail * disk.f_frsize;
    bool is_low = available < FREE_DISK_WANTED;
    finding(findings, is_low ? VERDICT_WARNING : VERDICT_OK, "disk space",
            "%lu MiB are free in %s%s", available / MIB, folder,
            is_low ? ". Free 10 GiB, or move state_dir" : "");
}

static const char *check_isolation(const struct config *config, struct findings *findings) {
    struct failure reason;
    const char *name = isolation_choose(&config->isolation, &reason);
    finding(findings, VERDICT_OK, "isolation", "%s, since %s", name, reason.text);
    isolation_check(name, &config->isolation, findings);
    return name;
}

static void check_settings(const struct config *config, struct findings *findings) {
    uint64_t sessions = MIN(config->sessions.max_sessions,
                            (uint64_t)(get_nprocs() * config->sessions.cpu_overcommit));
    check_kernel_limit("kernel.pid_max", "/proc/sys/kernel/pid_max", sessions * TASKS_PER_SESSION,
                       findings);
    check_kernel_limit("fs.file-max", "/proc/sys/fs/file-max", sessions * FILES_PER_SESSION,
                       findings);
    /* A task's stack is two mappings, and each request or session may have one. */
    check_kernel_limit("vm.max_map_count", "/proc/sys/vm/max_map_count",
                       4 * (config->max_connections + sessions), findings);
    check_sharing(findings);
    check_listener(config, findings);
    check_disk(config->isolation.state_dir, findings);
}

bool check_host(const struct config *config) {
    struct findings findings = {.report = print_finding};
    check_isolation(config, &findings);
    check_config(config, &findings);
    check_settings(config, &findings);
    return findings.failures == 0;
}

int require_host(const struct config *config, struct failure *failure) {
    struct findings findings = {.items = found_at_start = json_array(), .report = log_finding};
    const char *name = check_isolation(config, &findings);
    return findings.failures == 0
               ? 0
               : fail(failure, -ENOTSUP,
                      "this host cannot run %s sandboxes; `mayflyd --check` says more", name);
}

json_t *recheck_host(const struct config *config) {
    struct findings findings = {.items = json_copy(found_at_start)};
    check_settings(config, &findings);
    return findings.items;
}
