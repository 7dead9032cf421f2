#include "services/steer/servers.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <netdb.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/steer/haproxy.h"

#define WEIGHT_MAX 256
#define CA_NAME "mayfly-hosts"
#define PREVIEWS "previews"
#define CHECK "check inter 1s fall 2 rise 1"

/* In the reply to "show servers state". */
enum column {
    NUMBER = 2,
    NAME,
    ADDRESS,
    ADMIN_STATE = 6,
    WEIGHT,
    PORT = 18,
    USES_TLS = 20,
    COLUMN_COUNT
};

struct endpoint {
    char name[NI_MAXHOST], address[INET6_ADDRSTRLEN], port[NI_MAXSERV];
    bool uses_tls;
};

static const char *path;

/* `expected` is a part of the reply to a command that has worked, or empty if there is none. */
static int check_reply(char *reply, const char *expected, struct failure *failure) {
    AUTO_FREE char *text = reply;
    if (!text)
        return failure->error;
    return (*expected ? strstr(text, expected) != NULL : !*text)
               ? 0
               : fail(failure, -EREMOTE, "HAProxy says: %.400s", text);
}

#define ORDER(expected, ...) check_reply(haproxy_ask(path, failure, __VA_ARGS__), expected, failure)

/* NULL if the member has no place in that backend. */
static const char *url_for(const char *backend, const struct member *member) {
    return member->state == MEMBER_LOST
               ? NULL
               : json_get_string(member->record, equal(backend, PREVIEWS) ? "previews_url" : "url");
}

static int resolve(const struct member *member, const char *text, struct endpoint *endpoint,
                   struct failure *failure) {
    CURLU *url = curl_url();
    char *host = NULL, *port = NULL;
    if (curl_url_set(url, CURLUPART_URL, text, 0) == 0 &&
        curl_url_get(url, CURLUPART_HOST, &host, 0) == 0 &&
        curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == 0) {
        snprintf(endpoint->name, sizeof endpoint->name, "%.*s",
                 (int)strcspn(host + (*host == '['), "]"), host + (*host == '['));
        snprintf(endpoint->port, sizeof endpoint->port, "%s", port);
    }
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(url);
    endpoint->uses_tls = after_prefix(text, "https:") != NULL;
    struct addrinfo *found = NULL;
    int error = has_only(lower_case(endpoint->name), LOWER_CASE_AND_DIGITS "-_.:")
                    ? getaddrinfo(endpoint->name, NULL, NULL, &found)
                    : EAI_NONAME;
    if (error)
        return fail(failure, -ENOENT, "the url of %s: %s", member->name, gai_strerror(error));
    /* A name's addresses may come in any order. */
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        char address[INET6_ADDRSTRLEN];
        if (each->ai_family == found->ai_family &&
            getnameinfo(each->ai_addr, each->ai_addrlen, address, sizeof address, NULL, 0,
                        NI_NUMERICHOST) == 0 &&
            strcmp(address, endpoint->address) > 0)
            memcpy(endpoint->address, address, sizeof address);
    }
    freeaddrinfo(found);
    return 0;
}

/* A server that is added at run time can use only what HAProxy has in memory. */
static int load_roots(struct failure *failure) {
    AUTO_FREE char *roots = copy_string(fleet_files()->roots.data ?: "");
    AUTO_BUFFER struct buffer payload = {0};
    for (char *rest = roots, *line; (line = strsep(&rest, "\r\n"));)
        if (*line)
            buffer_printf(&payload, "%s\n", line);
    if (payload.size == 0)
        return fail(failure, -EINVAL,
                    "[fleet] ca_file: name the authority of the hosts' certificates");
    free(haproxy_ask(path, failure, "new ssl ca-file " CA_NAME));
    return ORDER("transaction", "set ssl ca-file " CA_NAME " <<\n%s", payload.data)
               ?: ORDER("Success", "commit ssl ca-file " CA_NAME);
}

static int add_server(const char *server, const struct endpoint *endpoint,
                      struct failure *failure) {
    AUTO_BUFFER struct buffer options = {0};
    buffer_printf(&options, "weight 0 " CHECK);
    if (endpoint->uses_tls)
        buffer_printf(&options, " ssl check-ssl verify required ca-file " CA_NAME);
    /* HAProxy can match a name in a certificate, but not an address. From 3.3, unless it is given
     * one, it asks for the name by which the caller reached it: an unset variable gives none. */
    if (endpoint->uses_tls && !equal(endpoint->name, endpoint->address))
        buffer_printf(&options, " verifyhost %s sni str(%s)", endpoint->name, endpoint->name);
    else if (endpoint->uses_tls)
        buffer_printf(&options, " sni var(proc.unset)");
    log_info("%s is added, at %s", server, endpoint->address);
    return (endpoint->uses_tls ? load_roots(failure) : 0)
               ?: ORDER("registered", "add server %s %s:%s %s", server, endpoint->address,
                        endpoint->port, options.data);
}

static int remove_server(const char *server, struct failure *failure) {
    log_info("%s is removed", server);
    return ORDER("", "disable server %s", server) ?: ORDER("", "shutdown sessions server %s", server) ?: ORDER("deleted", "del server %s", server);
}

/* One that has lost etcd may still serve creates, and any may have room that it has not reported.
 */
static int64_t weight_of(const struct member *member) {
    int64_t most = 1;
    LIST_FOR_EACH (struct member, other, members_all(), link)
        most = json_get_bool(other->report, "open")
                   ? MAX(most, json_get_integer(other->report, "room"))
                   : most;
    if (member->report && !json_get_bool(member->report, "open"))
        return 0;
    return MAX((int64_t)(WEIGHT_MAX * json_get_number(member->report, "room", 0) / (double)most),
               1);
}

static const char *column(const json_t *row, enum column which) {
    return json_string_value(json_array_get(row, which));
}

/* `row` is NULL if HAProxy has no such server. */
static int reconcile_member(const char *backend, const struct member *member, const json_t *row,
                            struct failure *failure) {
    AUTO_FREE char *server = format_string("%s/%s", backend, member->name);
    AUTO_FREE char *weight =
        format_string("%ld", equal(backend, "creates") ? weight_of(member) : 1);
    struct endpoint endpoint = {0};
    if (resolve(member, url_for(backend, member), &endpoint, failure) < 0)
        return failure->error;
    if (row && (!equal(column(row, ADDRESS), endpoint.address) ||
                !equal(column(row, PORT), endpoint.port) ||
                equal(column(row, USES_TLS), "1") != endpoint.uses_tls))
        return remove_server(server, failure);
    if ((!row && add_server(server, &endpoint, failure) < 0) ||
        (!equal(column(row, WEIGHT), weight) &&
         ORDER("", "set server %s weight %s", server, weight) < 0))
        return failure->error;
    return equal(column(row, ADMIN_STATE), "0") ? 0 : ORDER("", "enable health %s", server) ?: ORDER("", "set server %s state ready", server);
}

/* By name. */
static json_t *read_servers(const char *backend, struct failure *failure) {
    AUTO_FREE char *reply = haproxy_ask(path, failure, "show servers state %s", backend);
    if (!reply || !after_prefix(reply, "1\n")) {
        if (reply)
            fail(failure, -EREMOTE, "of the backend %s, HAProxy says: %.400s", backend, reply);
        return NULL;
    }
    json_t *rows = json_object();
    for (char *rest = reply, *line; (line = strsep(&rest, "\n"));) {
        AUTO_JSON json_t *row = json_array();
        for (char *word; (word = strsep(&line, " "));)
            json_array_append_new(row, json_repaired_string(word));
        if (json_array_size(row) >= COLUMN_COUNT && *column(row, 0) != '#')
            json_object_set(rows, column(row, NAME), row);
    }
    return rows;
}

static int reconcile_backend(const char *backend, struct failure *failure) {
    AUTO_JSON json_t *rows = read_servers(backend, failure);
    if (!rows)
        return failure->error;
    int result = 0;
    LIST_FOR_EACH (struct member, member, members_all(), link)
        if (url_for(backend, member))
            result = reconcile_member(backend, member, json_object_get(rows, member->name), failure)
                         ?: result;
    const char *name;
    json_t *row;
    json_object_foreach (rows, name, row) {
        AUTO_FREE char *server = format_string("%s/%s", backend, name);
        const struct member *member = member_find(name);
        /* An etcd that has lost its data has no roll for a moment, while the hosts still serve. */
        bool is_gone =
            member ? !url_for(backend, member)
                   : ORDER(",DOWN,", "show stat %s 4 %s", backend, column(row, NUMBER)) == 0;
        if (is_gone)
            result = remove_server(server, failure) ?: result;
    }
    return result;
}

int servers_reconcile(const char *socket_path, struct failure *failure) {
    path = socket_path;
    int result = reconcile_backend("hosts", failure);
    result = reconcile_backend("creates", failure) ?: result;
    /* An operator who wants no previews may leave their backend out. */
    return ORDER(PREVIEWS, "show backend") == 0 ? reconcile_backend(PREVIEWS, failure) ?: result
                                                : result;
}
