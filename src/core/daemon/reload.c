#include "core/daemon/reload.h"

#include <systemd/sd-daemon.h>

#include "core/session/network/firewall.h"
#include "core/session/network/network.h"
#include "core/session/pool.h"
#include "core/session/signatures.h"
#include "core/snapshot/garbage_collection.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workers.h"

struct reloading {
    struct job job;
    struct config *config;
    struct config fresh;
    struct named_files files;
    struct failure failure;
};

static json_t *paths;
static bool is_reloading, is_asked_again;

/* A link is kept as it is, since it may lead elsewhere by the next reload. */
int config_add_file(struct config *config, const char *path, struct failure *failure) {
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *whole =
        *path == '/' || !here ? copy_string(path) : format_string("%s/%s", here, path);
    paths = paths ?: json_array();
    json_array_append_new(paths, json_string_nocheck(whole));
    return config_read(config, path, failure);
}

int named_files_read(const struct config *config, struct named_files *files,
                     struct failure *failure) {
    if (*config->tls_key &&
        !(files->tls = tls_read(config->tls_certificate, config->tls_key, failure)))
        return failure->error;
    if (store_secrets_read(&config->store, &files->store, failure) < 0)
        return failure->error;
    if (*config->fleet.etcd &&
        (!*config->store.master_key || !(*config->store.s3_url || *config->store.dir)))
        return fail(failure, -EINVAL,
                    "[fleet]: its hosts share one store. Set [snapshots] s3_url and master_key");
    if (fleet_files_read(&config->fleet, true, &files->fleet, failure) < 0)
        return failure->error;
    files->signatures = signatures_read(config->abuse_signatures, failure);
    return files->signatures ? egress_files_read(&config->egress, &files->egress, failure)
                             : failure->error;
}

void named_files_adopt(const struct config *config, struct named_files *files) {
    if (files->tls)
        tls_adopt(files->tls);
    signatures_adopt(files->signatures);
    store_adopt(&config->store, &files->store);
    egress_adopt(&config->egress, &files->egress);
    fleet_adopt(&config->fleet, &files->fleet);
    *files = (struct named_files){0};
}

void named_files_free(struct named_files *files) {
    tls_free(files->tls);
    json_decref(files->signatures);
    egress_files_free(&files->egress);
    fleet_files_free(&files->fleet);
    *files = (struct named_files){0};
}

static void apply(struct reloading *reloading) {
    AUTO_JSON json_t *waiting = config_changes(reloading->config, &reloading->fresh, false);
    const char *name;
    json_t *value;
    json_object_foreach (waiting, name, value)
        log_warning("%s has changed, and takes effect at the next start", name);
    config_reload(reloading->config, &reloading->fresh);
    named_files_adopt(reloading->config, &reloading->files);
    firewall_review();
    networks_review(NULL);
    pools_configure();
    audit_prune();
    images_collect();
    gc_scan_owners();
    log_info("the config is reloaded");
}

static void finish(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct reloading *reloading = userdata;
    if (failure)
        log_error("the config stays as it was: %s", failure->text);
    else
        apply(reloading);
    named_files_free(&reloading->files);
    config_free(&reloading->fresh);
    sd_notify(false, "READY=1");
    is_reloading = false;
    if (is_asked_again)
        reload(reloading->config);
}

static void on_read(struct job *job) {
    struct reloading *reloading = CONTAINER_OF(job, struct reloading, job);
    struct failure *failure = &reloading->failure;
    if (!failure->error && tls_is_on() != (reloading->files.tls != NULL))
        fail(failure, -EINVAL, "[tls]: turning it on or off takes a restart");
    if (!failure->error && !*reloading->fresh.store.s3_url != !*reloading->config->store.s3_url)
        fail(failure, -EINVAL, "[snapshots] s3_url: turning it on or off takes a restart");
    if (!failure->error && fleet_is_on() != (*reloading->fresh.fleet.etcd != '\0'))
        fail(failure, -EINVAL, "[fleet] etcd: turning it on or off takes a restart");
    if (failure->error || config_check_images(&reloading->fresh, failure) < 0) {
        finish(reloading, NULL, failure);
        return;
    }
    json_t *changes = config_changes(reloading->config, &reloading->fresh, true);
    audit_record((struct audit_entry){"host.reloaded", ACTOR_SYSTEM,
                                      .details = json_pack("{s:o}", "changes", changes)},
                 finish, reloading);
}

static void read_all(struct job *job) {
    struct reloading *reloading = CONTAINER_OF(job, struct reloading, job);
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (config_read(&reloading->fresh, json_string_value(json_array_get(paths, i)),
                        &reloading->failure) < 0)
            return;
    if (config_check(&reloading->fresh, &reloading->failure) == 0 &&
        named_files_read(&reloading->fresh, &reloading->files, &reloading->failure) == 0)
        store_add_own_key(&reloading->files.store, false, &reloading->failure);
}

void reload(struct config *config) {
    is_asked_again = is_reloading;
    if (is_reloading)
        return;
    is_reloading = true;
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%lu", monotonic_now());
    struct reloading *reloading = NEW(struct reloading);
    reloading->config = config;
    config_init(&reloading->fresh);
    submit_short_job(&reloading->job, read_all, on_read);
}
