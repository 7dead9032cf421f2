#include "cli/local.h"

#include <openssl/pem.h>

#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/program.h"
#include "lib/text.h"
#include "mayfly/state_folder.h"

#define DEFAULT_LISTEN "127.0.0.1:7411"
#define DEFAULT_STATE_DIR "/var/lib/mayfly"

int local_config(const char *path, struct buffer *config, struct failure *failure) {
    AUTO_FREE char *daemon = installed_path("bin/mayflyd");
    buffer_printf(config, "\n");
    return program_capture(
        (const char *[]){daemon, "--print-config", path ? "--config" : NULL, path, NULL}, config,
        failure);
}

char *local_setting(const char *config, const char *name, const char *fallback) {
    AUTO_FREE char *start = format_string("\n%s = ", name);
    const char *found = strstr(config, start), *value = found ? found + strlen(start) : fallback;
    return format_string("%.*s", (int)strcspn(value, "\n"), value);
}

static char *pin_for(const char *path) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    X509 *certificate = file ? PEM_read_X509(file, NULL, NULL, NULL) : NULL;
    unsigned char *key = NULL;
    int size = certificate ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
    X509_free(certificate);
    if (size <= 0)
        return NULL;
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add(&hasher, key, size);
    OPENSSL_free(key);
    struct digest digest = hasher_end(&hasher);
    AUTO_BUFFER struct buffer text = {0};
    append_base64(&text, digest.bytes, sizeof digest.bytes);
    return format_string("sha256//%s", text.data);
}

const struct local_daemon *local_daemon(void) {
    static struct local_daemon local;
    if (local.url)
        return &local;
    struct failure unused;
    AUTO_BUFFER struct buffer output = {0};
    const char *config = local_config(NULL, &output, &unused) == 0 ? output.data : "";

    AUTO_FREE char *listen = local_setting(config, "listen", DEFAULT_LISTEN);
    AUTO_FREE char *state_dir = local_setting(config, "state_dir", DEFAULT_STATE_DIR);
    AUTO_FREE char *certificate = local_setting(config, "certificate", "");
    const char *any_port = after_prefix(listen, "0.0.0.0:"),
               *any_v6_port = after_prefix(listen, "[::]:");
    local.url = format_string("http%s://%s%s", *certificate ? "s" : "",
                              any_port ? "127.0.0.1:" : any_v6_port ? "[::1]:" : "",
                              any_port ?: any_v6_port ?: listen);
    local.token_file = format_string("%s/" ADMIN_TOKEN_FILE, state_dir);
    local.pinned_key = *certificate ? pin_for(certificate) : NULL;
    return &local;
}
