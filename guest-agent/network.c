#include "guest-agent/network.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "guest-agent/broker.h"
#include "guest-agent/platform.h"
#include "guest-agent/settings.h"
#include "mayfly/guest_link.h"

#define BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* Where update-ca-certificates finds them again. */
#define OWN_CERTIFICATES "/usr/local/share/ca-certificates/mayfly.crt"
#define APT_SOURCES "/etc/apt/sources.list"
#define EDITED_BYTES_MAX (4 * MIB)

static const char broker_command[] =
    "#!/bin/sh\n"
    "if [ $# -lt 2 ]; then\n"
    "    echo 'Usage: mayfly-broker SCOPE PATH [CURL_OPTION]...' >&2\n"
    "    exit 2\n"
    "fi\n"
    "url=$MAYFLY_BROKER_URL/$1/${2#/}\n"
    "shift 2\n"
    "exec curl -sSg --fail-with-body \"$@\" \"$url\"\n";

static int store(const char *path, const char *text, mode_t mode, struct failure *failure) {
    int result = make_parents(path);
    AUTO_CLOSE int fd =
        result < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, mode);
    result = result ?: fd < 0 ? -errno : write_all(fd, text, strlen(text));
    return result < 0 ? fail_because(failure, result, "cannot write %s", path) : 0;
}

/* The comment is for whoever wonders why a name is not found. */
static int connect_link(const json_t *allow, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "nameserver " GATEWAY_ADDRESS
                         "\n\n# Only these hosts resolve, and can be reached:\n");
    for (size_t i = 0; i < json_array_size(allow); i++)
        buffer_printf(&text, "#   %s\n", json_string_value(json_array_get(allow, i)) ?: "");
    int result = platform->connect_link();
    if (result < 0 && result != -EEXIST)
        return fail_because(failure, result, "cannot bring up " GUEST_DEVICE);
    /* It may be a link into a folder that this guest lacks. */
    unlink("/etc/resolv.conf");
    return store("/etc/resolv.conf", text.data, 0644, failure);
}

static int trust(const char *certificates, struct failure *failure) {
    AUTO_BUFFER struct buffer bundle = {0};
    read_file(BUNDLE, EDITED_BYTES_MAX, &bundle);
    if (strstr(bundle.data, certificates))
        return 0;
    buffer_printf(&bundle, "\n%s", certificates);
    return store(OWN_CERTIFICATES, certificates, 0644, failure)
               ?: store(BUNDLE, bundle.data, 0644, failure);
}

/* What follows "/debian" is kept, so the security archive is looked for beside the mirror. */
static int use_apt_mirror(const char *mirror, struct failure *failure) {
    static bool is_done;
    AUTO_BUFFER struct buffer old = {0}, new = {0};
    if (is_done || read_file(APT_SOURCES, EDITED_BYTES_MAX, &old) < 0)
        return 0;
    is_done = true;
    for (char *rest = old.data, *line; (line = strsep(&rest, "\n"));) {
        const char *url = strstr(line, " http"),
                   *path = url ? strstr(url + strlen(" http://"), "/debian") : NULL;
        if (path)
            buffer_printf(&new, "%.*s %s%s\n", (int)(url - line), line, mirror,
                          path + strlen("/debian"));
        else
            buffer_printf(&new, "%s%s", line, rest ? "\n" : "");
    }
    return store(APT_SOURCES, new.data ?: "", 0644, failure);
}

static int set_up(const json_t *request, struct failure *failure) {
    const json_t *allow = json_object_get(request, "allow");
    const char *certificates = json_get_string(request, "certificates");
    const char *mirror = json_get_string(request, "apt_mirror");
    AUTO_JSON json_t *env = json_copy(json_object_get(request, "env"));
    if ((allow && connect_link(allow, failure) < 0) ||
        (certificates && trust(certificates, failure) < 0) ||
        (mirror && use_apt_mirror(mirror, failure) < 0))
        return failure->error;
    /* These bring certificates of their own, unless they are told otherwise. */
    if (certificates)
        json_object_update_missing_new(env,
                                       json_pack("{s:s, s:s, s:s, s:s}", "NODE_EXTRA_CA_CERTS",
                                                 OWN_CERTIFICATES, "REQUESTS_CA_BUNDLE", BUNDLE,
                                                 "SSL_CERT_FILE", BUNDLE, "PIP_CERT", BUNDLE));
    settings_set_network_environment(env);
    return json_object_get(env, "MAYFLY_BROKER_URL")
               ? broker_listen(failure)
                     ?: store("/usr/local/bin/mayfly-broker", broker_command, 0755, failure)
               : 0;
}

void operation_network(struct connection *connection, json_t *request) {
    struct failure failure;
    if (set_up(request, &failure) < 0)
        connection_refuse(connection, &failure);
    else
        connection_succeed(connection, json_object());
}
