#include "core/session/network/settings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "core/outbound/vault.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/launcher_protocol.h"

#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"
#define SYSTEM_ROOTS_MAX (4 * MIB)
#define OWN_ROOTS_MAX (64 * KIB)
/* Each may take two ports at a few addresses, and the resolvers need some holes too. */
#define EXEMPT_MAX (FIREWALL_HOLES_MAX / 4)

static const struct egress_settings *current;
static struct egress_files current_files;

const struct egress_settings *egress_settings(void) {
    return current;
}

const struct egress_files *egress_files(void) {
    return &current_files;
}

const struct scope *scope_find(const char *name) {
    for (size_t i = 0; i < current->scope_count; i++)
        if (strcasecmp(current->scopes[i].name, name) == 0)
            return &current->scopes[i];
    return NULL;
}

json_t *scope_limits(const struct scope *scope) {
    return json_pack("{s:o, s:o}", "methods", words_of(scope->methods), "paths",
                     words_of(scope->paths));
}

json_t *rule_of_url(const char *url) {
    struct failure unused;
    AUTO_JSON json_t *written = words_of(url), *rules = host_rules_parse(written, &unused);
    bool is_url = (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
                  !strpbrk(url, "*@?#");
    return is_url && json_array_size(written) == 1 ? json_incref(json_array_get(rules, 0)) : NULL;
}

static bool is_url(const char *text) {
    AUTO_JSON json_t *rule = rule_of_url(text);
    return rule != NULL;
}

static const char *find_flaw(const struct scope *scope) {
    AUTO_JSON json_t *limits = scope_limits(scope);
    if (!is_url(scope->url) || (*scope->token_url && !is_url(scope->token_url)))
        return "url and token_url must be http or https, with a host and with no password or query";
    const char *reference = after_prefix(scope->secret, SCOPE_VAULT_PREFIX);
    if (reference && vault_reference_flaw(reference))
        return vault_reference_flaw(reference);
    if (!strchr(scope->secret, '/'))
        return "secret must name a stored one, as TENANT/NAME, or be vault:PATH#FIELD";
    if (!*scope->token_url != !*scope->client_id)
        return "set both token_url and client_id, or neither";
    return is_http_token(scope->header) ? request_rules_flaw(limits)
                                        : "header must be a header's name";
}

static int check(const struct egress_settings *settings, struct failure *failure) {
    const char *const mirrors[] = {settings->pip_index, settings->npm_registry,
                                   settings->apt_mirror};
    for (size_t i = 0; i < ARRAY_SIZE(mirrors); i++)
        if (*mirrors[i] && !is_url(mirrors[i]))
            return fail(failure, -EINVAL,
                        "[egress]: a mirror is an http or https URL, with no password or query");
    for (size_t i = 0; i < settings->scope_count; i++)
        if (find_flaw(&settings->scopes[i]))
            return fail(failure, -EINVAL, "[scope.%s]: %s", settings->scopes[i].name,
                        find_flaw(&settings->scopes[i]));
    return 0;
}

static int read_roots(const char *own_path, struct egress_files *files, struct failure *failure) {
    AUTO_BUFFER struct buffer all = {0}, own = {0};
    int result = *own_path ? read_file(own_path, OWN_ROOTS_MAX, &own) : 0;
    if (result < 0)
        return fail_because(failure, result, "[egress] ca_file: cannot read %s", own_path);
    /* Guests get this text. */
    if (*own_path && (!strstr(own.data, "BEGIN CERTIFICATE") || strstr(own.data, "PRIVATE KEY")))
        return fail(failure, -EINVAL,
                    "[egress] ca_file: %s must hold certificates in PEM, and no key", own_path);
    if (*own_path)
        files->own_roots = json_repaired_string(strstr(own.data, "-----BEGIN") ?: own.data);

    read_file(SYSTEM_ROOTS, SYSTEM_ROOTS_MAX, &all);
    buffer_printf(&all, "\n%s", json_string_value(files->own_roots) ?: "");
    files->all_roots = json_repaired(all.data, all.size);
    files->roots = memfd_create("roots", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (write_all(files->roots, all.data, all.size) < 0 ||
        fcntl(files->roots, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return fail_errno(failure, "cannot keep the roots of trust");
    return 0;
}

static int read_presets(const struct egress_settings *settings, struct egress_files *files,
                        struct failure *failure) {
    files->presets = presets_read(settings->presets, settings->preset_count, failure);
    files->proxy = rule_of_url(settings->preset_proxy);
    if (!files->presets)
        return failure->error;
    if (*settings->preset_proxy &&
        (!files->proxy || strncasecmp(settings->preset_proxy, "http:", 5) != 0))
        return fail(failure, -EINVAL,
                    "[egress] preset_proxy is http://HOST:PORT, with no password");
    AUTO_JSON json_t *internal = json_copy(files->exempt);
    json_array_append(internal, files->proxy);
    const char *name;
    json_t *preset;
    json_object_foreach (files->presets, name, preset)
        json_array_append(internal, json_object_get(preset, "mirror"));
    files->internal = host_rules_parse(internal, failure);
    return json_array_size(files->internal) > EXEMPT_MAX
               ? fail(failure, -EINVAL,
                      "[egress]: there may be %d exempt hosts, mirrors and proxies in all",
                      EXEMPT_MAX)
               : 0;
}

int egress_files_read(const struct egress_settings *settings, struct egress_files *files,
                      struct failure *failure) {
    struct failure cause;
    AUTO_JSON json_t *written = words_of(settings->exempt);
    files->roots = -1;
    files->exempt = host_rules_parse(written, &cause);
    if (!files->exempt)
        return fail(failure, -EINVAL, "[egress] exempt: %.400s", cause.text);
    if (strchr(settings->exempt, '*') || json_array_size(files->exempt) > EXEMPT_MAX)
        return fail(failure, -EINVAL, "[egress] exempt: name up to %d hosts, each in full",
                    EXEMPT_MAX);
    return check(settings, failure) ?: read_presets(settings, files, failure) ?: read_roots(settings->ca_file, files, failure);
}

void egress_files_free(struct egress_files *files) {
    if (files->exempt)
        close_fd(&files->roots);
    json_decref(files->exempt);
    json_decref(files->presets);
    json_decref(files->proxy);
    json_decref(files->internal);
    json_decref(files->own_roots);
    json_decref(files->all_roots);
    *files = (struct egress_files){0};
}

void egress_adopt(const struct egress_settings *settings, struct egress_files *files) {
    current = settings;
    egress_files_free(&current_files);
    current_files = *files;
    *files = (struct egress_files){0};
}
