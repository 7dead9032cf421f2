#include "core/daemon/reload.h"

#include <systemd/sd-daemon.h>

#include "core/http/preview/proxy.h"
#include "core/http/server/tls.h"
#include "core/image/image_removal.h"
#include "core/image/images.h"
#include "core/outbound/oidc.h"
#include "core/outbound/outbound.h"
#include "core/session/network/firewall.h"
#include "core/session/network/network.h"
#include "core/session/pool.h"
#include "core/session/signatures.h"
#include "core/snapshot/garbage_collection.h"
#include "core/storage/service.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"

struct reloading {
    struct config fresh;
    struct named_files files;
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
    return ini_file_read(&config_schema, config, path, failure);
}

int named_files_read(const struct config *config, struct named_files *files,
                     struct failure *failure) {
    if (*config->tls_key &&
        !(files->tls = tls_read("tls", config->tls_certificate, config->tls_key, failure)))
        return failure->error;
    if (!(files->previews = proxy_files_read(&config->previews, failure)) ||
        !(files->providers = oidc_settings_read(&config->oidc, failure)) ||
        !(files->trace_headers = trace_headers_read(&config->traces, failure)))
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
    proxy_files_adopt(files->previews);
    egress_adopt(&config->egress, &files->egress);
    fleet_adopt(&config->fleet, &files->fleet);
    outbound_trust(egress_files()->own_roots);
    oidc_adopt(files->providers);
    trace_export_adopt(&config->traces, files->trace_headers);
    prices_configure(&config->prices);
    vault_configure(&config->vault, networks_renew_vault_secret);
    *files = (struct named_files){0};
}

void named_files_free(struct named_files *files) {
    tls_free(files->tls);
    json_decref(files->signatures);
    json_decref(files->previews);
    json_decref(files->providers);
    json_decref(files->trace_headers);
    egress_files_free(&files->egress);
    fleet_files_free(&files->fleet);
    *files = (struct named_files){0};
}

static int read_all(void *userdata, struct failure *failure) {
    struct reloading *reloading = userdata;
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (ini_file_read(&config_schema, &reloading->fresh,
                          json_string_value(json_array_get(paths, i)), failure) < 0)
            return failure->error;
    return config_check(&reloading->fresh, failure)
               ?: named_files_read(&reloading->fresh, &reloading->files, failure);
}

static int check_change(const struct config *config, const struct config *fresh,
                        struct failure *failure) {
    const char *key = tls_is_on() != (*fresh->tls_key != '\0')          ? "[tls]"
                      : !*fresh->previews.key != !*config->previews.key ? "[previews] key"
                      : !*fresh->store.s3_url != !*config->store.s3_url ? "[snapshots] s3_url"
                      : fleet_is_on() != (*fresh->fleet.etcd != '\0')   ? "[fleet] etcd"
                                                                        : NULL;
    return key ? fail(failure, -EINVAL, "%s: turning it on or off takes a restart", key) : 0;
}

static void apply(struct config *config, struct reloading *reloading) {
    AUTO_JSON json_t *waiting = ini_file_changes(&config_schema, config, &reloading->fresh, false);
    const char *name;
    json_t *value;
    json_object_foreach (waiting, name, value)
        log_warning("%s has changed, and takes effect at the next start", name);
    ini_file_reload(&config_schema, config, &reloading->fresh);
    named_files_adopt(config, &reloading->files);
    storage_counters()->reserved_disk_bytes = config->sessions.reserved_disk_bytes;
    firewall_review();
    networks_review(NULL);
    pools_configure();
    audit_prune();
    images_collect();
    gc_scan_owners();
}

WAITS static int reload_once(struct config *config, struct reloading *reloading,
                             struct failure *failure) {
    AUTO_CLOSE int keys = -1;
    if (task_offload(submit_short_job, read_all, reloading, failure) < 0 ||
        check_change(config, &reloading->fresh, failure) < 0 ||
        storage_read_keys(&reloading->fresh.store, &keys, failure) < 0 ||
        library_rescan(failure) < 0 || config_check_images(&reloading->fresh, failure) < 0)
        return failure->error;
    struct transaction *transaction = transaction_new();
    json_t *changes = ini_file_changes(&config_schema, config, &reloading->fresh, true);
    audit_add(transaction, (struct audit_entry){"host.reloaded", ACTOR_SYSTEM,
                                                .details = json_pack("{s:o}", "changes", changes)});
    if (transaction_commit_and_wait(transaction, NULL, failure) < 0)
        return failure->error;
    storage_adopt_keys(keys);
    apply(config, reloading);
    return 0;
}

WAITS static void run(void *config) {
    for (is_reloading = true; is_asked_again;) {
        AUTO_FREE struct reloading *reloading = NEW(struct reloading);
        struct failure failure;
        is_asked_again = false;
        sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%lu", monotonic_now());
        config_init(&reloading->fresh);
        if (reload_once(config, reloading, &failure) < 0)
            log_error("the config stays as it was: %s", failure.text);
        else
            log_info("the config is reloaded");
        named_files_free(&reloading->files);
        ini_file_free(&config_schema, &reloading->fresh);
        sd_notify(false, "READY=1");
    }
    is_reloading = false;
}

void reload(struct config *config) {
    is_asked_again = true;
    if (!is_reloading)
        task_start(run, config);
}
