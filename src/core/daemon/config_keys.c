/* Every key of the config, with its place, its default and its type. */
#include "core/daemon/config.h"
#include "core/tenant/token.h"
#include "lib/cpu_features.h"
#include "mayfly/launcher_protocol.h"

#define PROCESSES_MAX 32768
#define YEAR_S (366L * 24 * 3600)
#define COUNT_MAX 1000000

#define AT(member) offsetof(struct config, member)
#define OF_SIZE(member) offsetof(struct size, member)
#define OF_SCOPE(member) offsetof(struct scope, member)
#define OF_PRESET(member) offsetof(struct preset, member)
#define OF_PROVIDER(member) offsetof(struct oidc_provider, member)
#define OF_GRANT(member) offsetof(struct oidc_grant, member)
#define FIXED .needs_restart = true
// clang-format off
#define OVERCOMMIT {VALUE_DECIMAL, 0, COUNT_MAX}
#define PRICE {VALUE_DECIMAL, 0, INT32_MAX}
#define DISK_SIZE {VALUE_BYTES, DISK_BYTES_MIN, VMM_DISK_BYTES_MAX}
#define DISK_RATE {VALUE_BYTES, MIB, 1024 * GIB}
#define DISK_OPERATIONS {VALUE_NUMBER, 10, INT32_MAX}

static const char *const isolation_kinds[] = {"kvm", "gvisor", "auto", NULL};

static const struct key keys[] = {
    {"", "isolation", AT(isolation.kind), "kvm", {VALUE_CHOICE, .words = isolation_kinds}, FIXED},
    {"", "listen", AT(listen), "127.0.0.1:7411", {VALUE_ADDRESS}, FIXED},
    {"", "host", AT(isolation.host), "h1", {VALUE_NAME, .most = HOST_NAME_MAX_CHARS}, FIXED},
    {"", "user", AT(user), "mayfly", {VALUE_TEXT}, FIXED},
    {"", "state_dir", AT(isolation.state_dir), "/var/lib/mayfly", {VALUE_PATH}, FIXED},
    {"", "max_connections", AT(max_connections), "4096", {VALUE_NUMBER, 16, 100000}, FIXED},
    {"", "cpu_overcommit", AT(sessions.cpu_overcommit), "4", OVERCOMMIT},
    {"", "memory_overcommit", AT(sessions.memory_overcommit), "1", OVERCOMMIT},
    {"", "disk_overcommit", AT(sessions.disk_overcommit), "4", OVERCOMMIT},
    {"", "reserved_memory", AT(sessions.reserved_memory_bytes), "512MiB",
     {VALUE_BYTES, 0, 1024 * GIB}},
    {"", "reserved_disk", AT(sessions.reserved_disk_bytes), "1GiB", {VALUE_BYTES, 0, 65536 * GIB}},

    {"tls", "certificate", AT(tls_certificate), "", {VALUE_FILE}},
    {"tls", "key", AT(tls_key), "", {VALUE_FILE}},

    {"guest", "kernel", AT(isolation.kernel), "/usr/share/mayfly/vmlinux", {VALUE_PATH}, FIXED},
    {"guest", "cpu", AT(isolation.cpu), "host", {VALUE_CHOICE, .words = cpu_template_names}, FIXED},
    {"guest", "runsc", AT(isolation.runsc), "/usr/lib/mayfly/gvisor/runsc", {VALUE_PATH}, FIXED},
    {"guest", "images_dir", AT(isolation.images_dir), "/usr/share/mayfly/images", {VALUE_PATH},
     FIXED},
    {"guest", "start_timeout_s", AT(isolation.start_timeout_s), "30", {VALUE_NUMBER, 1, 3600}},
    {"guest", "answer_timeout_s", AT(isolation.answer_timeout_s), "15", {VALUE_NUMBER, 5, 3600}},

    {"jail", "cgroup", AT(isolation.cgroup), "/sys/fs/cgroup/mayfly", {VALUE_PATH}, FIXED},
    {"jail", "first_uid", AT(isolation.first_uid), "1900000000",
     {VALUE_NUMBER, 65536, INT32_MAX - LAUNCHER_UID_COUNT}, FIXED},
    {"jail", "accept_unenforced", AT(isolation.unenforced), "", {VALUE_SET, .words = limit_names},
     FIXED},

    {"sessions", "max", AT(sessions.max_sessions), "4096",
     {VALUE_NUMBER, 1, LAUNCHER_SLOTS_MAX / 2}},
    {"sessions", "default_image", AT(sessions.default_image), "python", {VALUE_TEXT}},
    {"sessions", "default_size", AT(sessions.default_size), "small", {VALUE_TEXT}},
    {"sessions", "max_timeout_s", AT(sessions.max_timeout_s), "86400", {VALUE_NUMBER, 1, YEAR_S}},
    {"sessions", "max_disk", AT(sessions.max_disk_bytes), "100GiB", DISK_SIZE},
    {"sessions", "max_disk_rate", AT(sessions.max_disk_rate.bytes_per_s), "1GiB", DISK_RATE},
    {"sessions", "max_disk_ops", AT(sessions.max_disk_rate.operations_per_s), "50000",
     DISK_OPERATIONS},
    {"sessions", "max_processes", AT(sessions.max_processes), "32768",
     {VALUE_NUMBER, 1, PROCESSES_MAX}},

    {"tenants", "max_concurrent", AT(tenants.max_concurrent), "100", {VALUE_NUMBER, 0, COUNT_MAX}},
    {"tenants", "requests_per_s", AT(tenants.requests_per_s), "500", {VALUE_NUMBER, 1, COUNT_MAX}},
    {"tenants", "max_open_requests", AT(tenants.max_open_requests), "1024",
     {VALUE_NUMBER, 1, COUNT_MAX}},
    {"tenants", "audit_per_day", AT(tenants.audit_bytes_per_day), "1GiB",
     {VALUE_BYTES, MIB, 65536 * GIB}},
    {"tenants", "max_paused", AT(tenants.max_paused), "1000", {VALUE_NUMBER, 0, COUNT_MAX}},
    {"tenants", "snapshot_bytes", AT(tenants.snapshot_bytes), "100GiB", {VALUE_BYTES, 0, 1048576 * GIB}},
    {"tenants", "kept_percent", AT(sessions.kept_percent), "10", {VALUE_NUMBER, 0, 50}},

    {"tenants", "shed_low_percent", AT(sessions.shed_low_percent), "80", {VALUE_NUMBER, 1, 100}},
    {"pool", "warm", AT(sessions.warm), "", {VALUE_TEXT}},
    {"pool", "min", AT(sessions.pool_min), "2", {VALUE_NUMBER, 0, 1024}},
    {"pool", "max", AT(sessions.pool_max), "16", {VALUE_NUMBER, 0, 1024}},
    {"pool", "base_snapshots", AT(isolation.base_snapshots), "true", {VALUE_SWITCH}},

    {"images", "keep_unused_days", AT(library.keep_unused_days), "30", {VALUE_DECIMAL, 0, 36600}},

    {"snapshots", "dir", AT(store.dir), "", {VALUE_FILE}, FIXED},
    {"snapshots", "s3_url", AT(store.s3_url), "", {VALUE_TEXT}, FIXED},
    {"snapshots", "s3_region", AT(store.s3_region), "us-east-1", {VALUE_NAME, .most = 32}, FIXED},
    {"snapshots", "s3_credentials", AT(store.s3_credentials), "", {VALUE_FILE}, FIXED},
    {"snapshots", "s3_ca_file", AT(store.s3_ca_file), "", {VALUE_FILE}, FIXED},
    {"snapshots", "master_key", AT(store.master_key), "", {VALUE_FILE}},
    {"snapshots", "lazy_restore", AT(store.lazy_restore), "true", {VALUE_SWITCH}},
    {"snapshots", "prefetch_after_s", AT(store.prefetch_after_s), "2", {VALUE_DECIMAL, 0, 3600}},
    {"snapshots", "outage_pause_s", AT(store.outage_pause_s), "30", {VALUE_DECIMAL, 2, 86400}},
    {"snapshots", "pause_in_memory_s", AT(sessions.pause_in_memory_s), "60", {VALUE_DECIMAL, 0, YEAR_S}},
    {"audit", "retention_days", AT(audit.retention_days), "90", {VALUE_DECIMAL, 0, 36600}},
    {"audit", "journal", AT(audit.journal), "true", {VALUE_SWITCH}},

    {"egress", "exempt", AT(egress.exempt), "", {VALUE_TEXT}},
    {"egress", "pip_index", AT(egress.pip_index), "", {VALUE_TEXT}},
    {"egress", "npm_registry", AT(egress.npm_registry), "", {VALUE_TEXT}},
    {"egress", "apt_mirror", AT(egress.apt_mirror), "", {VALUE_TEXT}},
    {"egress", "preset_proxy", AT(egress.preset_proxy), "", {VALUE_TEXT}},
    {"egress", "ca_file", AT(egress.ca_file), "", {VALUE_FILE}},
    {"egress", "secrets_dir", AT(egress.secrets_dir), "", {VALUE_FILE}},

    {"previews", "listen", AT(previews.listen), "127.0.0.1:7421", {VALUE_TEXT}, FIXED},
    {"previews", "domain", AT(previews.domain), "preview.localhost", {VALUE_TEXT}},
    {"previews", "certificate", AT(previews.certificate), "", {VALUE_FILE}},
    {"previews", "key", AT(previews.key), "", {VALUE_FILE}},
    {"previews", "public_port", AT(previews.public_port), "0", {VALUE_NUMBER, 0, UINT16_MAX}},
    {"previews", "https", AT(previews.https), "false", {VALUE_SWITCH}},

    {"prices", "currency", AT(prices.currency), "USD", {VALUE_TEXT}},
    {"prices", "session", AT(prices.session), "0", PRICE},
    {"prices", "vcpu_hour", AT(prices.vcpu_hour), "0", PRICE},
    {"prices", "gib_hour", AT(prices.gib_hour), "0", PRICE},
    {"prices", "cpu_hour", AT(prices.cpu_hour), "0", PRICE},
    {"prices", "egress_gib", AT(prices.egress_gib), "0", PRICE},
    {"prices", "download_gib", AT(prices.download_gib), "0", PRICE},
    {"prices", "stored_gib_month", AT(prices.stored_gib_month), "0", PRICE},

    {"vault", "url", AT(vault.url), "", {VALUE_TEXT}},
    {"vault", "token_file", AT(vault.token_file), "", {VALUE_FILE}},
    {"vault", "namespace", AT(vault.namespace), "", {VALUE_TEXT}},
    {"vault", "refresh_s", AT(vault.refresh_s), "30", {VALUE_NUMBER, 1, 86400}},

    {"traces", "endpoint", AT(traces.endpoint), "", {VALUE_TEXT}},
    {"traces", "headers_file", AT(traces.headers_file), "", {VALUE_FILE}},
    {"traces", "sample_percent", AT(traces.sample_percent), "100", {VALUE_DECIMAL, 0, 100}},

    FLEET_KEYS(AT(fleet)),
    {"abuse", "signs", AT(abuse_signatures), "", {VALUE_FILE}},
    {0},
};

static const struct key size_keys[] = {
    {"size.", "vcpus", OF_SIZE(vcpus), "2", {VALUE_NUMBER, 1, VMM_VCPUS_MAX}},
    {"size.", "memory", OF_SIZE(memory_bytes), "1GiB",
     {VALUE_BYTES, VMM_MEMORY_MIB_MIN * MIB, VMM_MEMORY_MIB_MAX * MIB}},
    {"size.", "disk", OF_SIZE(disk_bytes), "5GiB", DISK_SIZE},
    {"size.", "disk_rate", OF_SIZE(disk_rate.bytes_per_s), "400MiB", DISK_RATE},
    {"size.", "disk_ops", OF_SIZE(disk_rate.operations_per_s), "20000", DISK_OPERATIONS},
    {"size.", "processes", OF_SIZE(processes), "512", {VALUE_NUMBER, 1, PROCESSES_MAX}},
    {0},
};

static const struct key scope_keys[] = {
    {"scope.", "url", OF_SCOPE(url), "", {VALUE_TEXT}},
    {"scope.", "methods", OF_SCOPE(methods), "GET", {VALUE_TEXT}},
    {"scope.", "paths", OF_SCOPE(paths), "/", {VALUE_TEXT}},
    {"scope.", "secret", OF_SCOPE(secret), "", {VALUE_TEXT}},
    {"scope.", "header", OF_SCOPE(header), "Authorization", {VALUE_TEXT}},
    {"scope.", "prefix", OF_SCOPE(prefix), "Bearer", {VALUE_TEXT}},
    {"scope.", "token_url", OF_SCOPE(token_url), "", {VALUE_TEXT}},
    {"scope.", "client_id", OF_SCOPE(client_id), "", {VALUE_TEXT}},
    {"scope.", "oauth_scope", OF_SCOPE(oauth_scope), "", {VALUE_TEXT}},
    {0},
};

static const struct key preset_keys[] = {
    {"preset.", "hosts", OF_PRESET(hosts), "", {VALUE_TEXT}},
    {"preset.", "mirror", OF_PRESET(mirror), "", {VALUE_TEXT}},
    {0},
};

static const struct key provider_keys[] = {
    {"oidc.", "issuer", OF_PROVIDER(issuer), "", {VALUE_TEXT}},
    {"oidc.", "audience", OF_PROVIDER(audience), "", {VALUE_TEXT}},
    {"oidc.", "keys_file", OF_PROVIDER(keys_file), "", {VALUE_FILE}},
    {"oidc.", "name_claim", OF_PROVIDER(name_claim), "email", {VALUE_TEXT}},
    {"oidc.", "client_id", OF_PROVIDER(client_id), "", {VALUE_TEXT}},
    {"oidc.", "client_secret_file", OF_PROVIDER(client_secret_file), "", {VALUE_FILE}},
    {"oidc.", "scopes", OF_PROVIDER(scopes), "openid profile email", {VALUE_TEXT}},
    {"oidc.", "console_session_s", OF_PROVIDER(console_session_s), "28800",
     {VALUE_NUMBER, 60, 30L * 86400}},
    {0},
};

static const struct key grant_keys[] = {
    {"grant.", "provider", OF_GRANT(provider), "", {VALUE_TEXT}},
    {"grant.", "when", OF_GRANT(when), "", {VALUE_TEXT}},
    {"grant.", "role", OF_GRANT(role), "tenant", {VALUE_CHOICE, .words = role_names}},
    {"grant.", "tenants", OF_GRANT(tenants), "", {VALUE_TEXT}},
    {"grant.", "tenants_claim", OF_GRANT(tenants_claim), "", {VALUE_TEXT}},
    {"grant.", "tenants_prefix", OF_GRANT(tenants_prefix), "", {VALUE_TEXT}},
    {0},
};

static const struct family families[] = {
    {"size.", size_keys, AT(sessions.sizes), AT(sessions.size_count), sizeof(struct size),
     SIZES_MAX},
    {"preset.", preset_keys, AT(egress.presets), AT(egress.preset_count), sizeof(struct preset),
     PRESETS_MAX},
    {"scope.", scope_keys, AT(egress.scopes), AT(egress.scope_count), sizeof(struct scope),
     SCOPES_MAX},
    {"oidc.", provider_keys, AT(oidc.providers), AT(oidc.provider_count),
     sizeof(struct oidc_provider), PROVIDERS_MAX},
    {"grant.", grant_keys, AT(oidc.grants), AT(oidc.grant_count), sizeof(struct oidc_grant),
     GRANTS_MAX},
    {0},
};
// clang-format on

const struct schema config_schema = {keys, families};
