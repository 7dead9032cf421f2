#include "guest-agent/network.h"

#include <dirent.h>
#include <fnmatch.h>

#include "guest-agent/broker.h"
#include "guest-agent/edit.h"
#include "guest-agent/platform.h"
#include "guest-agent/settings.h"
#include "guest-agent/trust.h"
#include "guest-agent/volumes.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/guest_link.h"

#define APT_MAIN_LIST "/etc/apt/sources.list"

static const char broker_command[] =
    "#!/bin/sh\n"
    "if [ $# -lt 2 ]; then\n"
    "    echo 'Usage: mayfly-broker SCOPE PATH [CURL_OPTION]...' >&2\n"
    "    exit 2\n"
    "fi\n"
    "url=$MAYFLY_BROKER_URL/$1/${2#/}\n"
    "shift 2\n"
    "exec curl -sSg --fail-with-body \"$@\" \"$url\"\n";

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
    return edit_store("/etc/resolv.conf", text.data, text.size, 0644, failure);
}

/* One of Debian's own archives, or in the main list any that is laid out as they are. Gives what
 * follows its "/debian", so that the security archive is looked for beside the mirror. */
static const char *after_archive(const char *word, size_t size, bool is_main_list) {
    const char *host = after_prefix(word, "http://") ?: after_prefix(word, "https://");
    const char *path = host ? memchr(host, '/', word + size - host) : NULL;
    static const char domain[] = ".debian.org";
    bool is_debians = path && path - host >= (ptrdiff_t)strlen(domain) &&
                      after_prefix(path - strlen(domain), domain);
    return path && (is_debians || is_main_list) ? after_prefix(path, "/debian") : NULL;
}

/* In either of apt's formats, an archive's URL is a word of its own. */
static int redirect_sources(const char *path, const char *mirror, struct failure *failure) {
    AUTO_BUFFER struct buffer old = {0}, new = {0};
    if (read_file(path, EDITED_BYTES_MAX, &old) < 0 || old.size == 0)
        return 0;
    for (const char *word = old.data; *word;) {
        size_t size = strcspn(word, " \t\r\n") ?: 1;
        const char *rest = after_prefix(word, mirror)
                               ? NULL
                               : after_archive(word, size, equal(path, APT_MAIN_LIST));
        buffer_printf(&new, "%s%.*s", rest ? mirror : "", (int)(word + size - (rest ?: word)),
                      rest ?: word);
        word += size;
    }
    return equal(old.data, new.data) ? 0 : edit_store(path, new.data, new.size, 0644, failure);
}

static int use_apt_mirror(const char *mirror, struct failure *failure) {
    static bool is_done;
    if (is_done)
        return 0;
    is_done = true;
    int result = redirect_sources(APT_MAIN_LIST, mirror, failure);
    AUTO_CLOSEDIR DIR *others = opendir(APT_MAIN_LIST ".d");
    for (const struct dirent *entry; others && result == 0 && (entry = readdir(others));) {
        AUTO_FREE char *path = format_string(APT_MAIN_LIST ".d/%s", entry->d_name);
        if (fnmatch("*.@(list|sources)", entry->d_name, FNM_EXTMATCH) == 0)
            result = redirect_sources(path, mirror, failure);
    }
    return result;
}

static int set_up(const json_t *request, struct failure *failure) {
    const json_t *allow = json_object_get(request, "allow");
    const char *certificates = json_get_string(request, "certificates");
    const char *mirror = json_get_string(request, "apt_mirror");
    AUTO_JSON json_t *env = json_copy(json_object_get(request, "env"));
    if ((allow && connect_link(allow, failure) < 0) ||
        (certificates &&
         trust_add(certificates, json_get_string(request, "roots"), env, failure) < 0) ||
        (mirror && use_apt_mirror(mirror, failure) < 0))
        return failure->error;
    settings_set_network_environment(env);
    return json_object_get(env, "MAYFLY_BROKER_URL")
               ? broker_listen(failure)
                     ?: edit_store("/usr/local/bin/mayfly-broker", broker_command,
                                   strlen(broker_command), 0755, failure)
               : 0;
}

void operation_network(struct connection *connection, json_t *request) {
    struct failure failure;
    /* A bundle of certificates may lie on one. */
    int result = volumes_suspend(false, &failure) ?: set_up(request, &failure);
    if (result < 0 && result != -ENODATA)
        connection_refuse(connection, &failure);
    else
        connection_succeed(connection, json_pack("{s:b}", "needs_roots", result < 0));
}
