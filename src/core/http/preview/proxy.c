#include "core/http/preview/proxy.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "core/http/server/shards.h"
#include "core/http/server/tls.h"
#include "core/sandbox/channel.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/config/values.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/rules.h"
#include "lib/text.h"

/* Both must fit in one packet. */
#define PEM_BYTES_MAX (48 * KIB)
#define PACKET_MAX 256
#define PACKETS_PER_S 5000

static struct channel *proxy;
static json_t *identity;
static int proxy_listener = -1;

static int add_file(json_t *files, const char *name, const char *path, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    int result = read_file(path, PEM_BYTES_MAX, &text);
    if (result < 0)
        return fail_because(failure, result, "[previews]: cannot read %s", path);
    return json_object_set_new(files, name,
                               json_repaired_string(strstr(text.data, "-----BEGIN") ?: ""));
}

static const char *find_flaw(const struct preview_settings *settings) {
    AUTO_FREE char *domain = lower_case(copy_string(settings->domain));
    if (*settings->listen && !parse_address(settings->listen, &(struct sockaddr_storage){0}))
        return "listen is ADDRESS:PORT, or empty for no previews";
    if (!host_is_plain(domain))
        return "domain is a name such as preview.example.org, with no scheme, port or *";
    return !*settings->certificate != !*settings->key ? "set both certificate and key, or neither"
                                                      : NULL;
}

json_t *proxy_files_read(const struct preview_settings *settings, struct failure *failure) {
    AUTO_JSON json_t *files = json_object();
    if (find_flaw(settings)) {
        fail(failure, -EINVAL, "[previews]: %s", find_flaw(settings));
        return NULL;
    }
    if (!*settings->key)
        return json_incref(files);
    struct tls_identity *trial =
        tls_read("previews", settings->certificate, settings->key, failure);
    bool is_good = trial && add_file(files, "certificates", settings->certificate, failure) == 0 &&
                   add_file(files, "key", settings->key, failure) == 0;
    tls_free(trial);
    return is_good ? json_incref(files) : NULL;
}

static void configure(void) {
    AUTO_FREE char *domain = lower_case(copy_string(preview_settings()->domain));
    json_t *order = json_pack("{s:s, s:s, s:b}", "op", "configure", "domain", domain, "is_https",
                              previews_use_https());
    json_object_update(order, identity);
    int copy = fcntl(proxy_listener, F_DUPFD_CLOEXEC, 0);
    channel_send(proxy, order, &(struct message_fds){{copy}, copy >= 0});
}

void proxy_files_adopt(json_t *files) {
    json_decref(identity);
    identity = files;
    if (proxy)
        configure();
}

static void give_socket(void) {
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0 &&
        !shards_add_preview(ends[0]))
        close_fd(&ends[1]);
    channel_send(proxy, json_pack("{s:s}", "op", "socket"),
                 &(struct message_fds){{ends[1]}, ends[1] >= 0});
}

/* It says hello each time that it starts. */
static void on_request(void *unused, json_t *packet) {
    if (equal(json_get_string(packet, "op"), "hello"))
        configure();
    else if (equal(json_get_string(packet, "op"), "connect"))
        give_socket();
}

static void on_lost(void *unused) {
    log_error("the preview proxy has gone. No preview opens until the next start");
    channel_close(&proxy);
    close_fd(&proxy_listener);
}

void proxy_start(int listener) {
    static const struct channel_handler handler = {on_request, on_lost, PACKET_MAX, PACKETS_PER_S};
    proxy_listener = listener;
    proxy = channel_open(service_take_socket(SERVICE_PREVIEW), &handler, NULL);
    configure();
}
