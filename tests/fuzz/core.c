#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core.h"
#include "core/daemon/check.h"
#include "core/daemon/privileges.h"
#include "core/http/e2b/access.h"
#include "core/sandbox/gvisor/runsc.h"
#include "core/session/session.h"
#include "core_loop.h"
#include "core_peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/frame.h"
#include "lib/io.h"
#include "lib/program.h"
#include "lib/rpc.h"
#include "lib/syscall_filter.h"
#include "lib/text.h"
#include "services/storage/objects.h"
#include "services/storage/service.h"
#include "services/storage/startup.h"
#include "stepper.h"

#define TOKEN "mft_0000000000000000000000000000000000000000000000000000"
#define DOOR SCRATCH "/api.sock"
#define CLIENTS_MAX 8

static const char settings[] =
    "isolation = gvisor\nuser = 1000\nstate_dir = " SCRATCH "/state\nreserved_disk = 1MiB\n"
    "cpu_overcommit = 200\nmemory_overcommit = 50\ndisk_overcommit = 1000\n"
    "[guest]\nimages_dir = " SCRATCH "/images\n[sessions]\nmax = 8\n[pool]\nmin = 0\nmax = 0\n"
    "[audit]\njournal = false\n[previews]\nlisten =\n"
    "[prices]\nsession = 1\n[vault]\nurl = https://vault.test\n"
    "[scope.kept]\nurl = https://service.test/\nsecret = vault:kv/a#b\n"
    "[scope.lost]\nurl = https://service.test/\nsecret = vault:kv/x#b\n"
    "[scope.open]\nurl = https://service.test/\nsecret = default/KEY\n"
    "[scope.oauth]\nurl = https://service.test/\nsecret = default/KEY\nclient_id = id\n"
    "token_url = https://tokens.test/\npaths = /v1/\n";
static const char manifest[] =
    "{\"format\":1,\"digest\":\"sha256:0\",\"user\":\"user\",\"cwd\":\"/\","
    "\"env\":{},\"interpreters\":{\"python\":{},\"javascript\":{}}}";

static int clients[CLIENTS_MAX];
static size_t client_count;
/* What the newest client has had. */
static struct buffer reply;
static char session_id[128], last_id[128];
static uint64_t sequence;
static bool (*serve_more)(void);

/* An image is never freed: core/sandbox/image.h. */
const char *__lsan_default_suppressions(void) {
    return "leak:image_add";
}

WRAP(require_host);
int __wrap_require_host(const struct config *config, struct failure *failure) {
    return 0;
}

WRAP(drop_privileges);
int __wrap_drop_privileges(const struct core_user *user, struct failure *failure) {
    return 0;
}

WRAP(syscall_filter_install);
int __wrap_syscall_filter_install(const char *calls, const unsigned *ioctls,
                                  struct failure *failure) {
    return 0;
}

WRAP(runsc_probe);
int __wrap_runsc_probe(const char *path, uint64_t *ret_release, struct failure *failure) {
    *ret_release = RUNSC_OLDEST;
    return 0;
}

WRAP(listen_on);
int __wrap_listen_on(const char *address, struct failure *failure) {
    return listen_at(DOOR, SOCK_STREAM);
}

/* As its main does, but that it gives up no right. */
static void *run_storage(void *userdata) {
    int socket = *(int *)userdata;
    AUTO_JSON json_t *start = NULL;
    struct message_fds files;
    struct failure failure;
    CHECK(rpc_receive(socket, &start, &files) == 0 && startup_read(start, &failure) == 0);
    CHECK(service_share_counters(files.fds[0], &failure) == 0);
    CHECK(*json_get_string(start, "master_key") || startup_use_own_key(&failure) == 0);
    CHECK(startup_open_store(&failure) == 0);
    service_reply(socket, json_pack("{s:s}", "user", objects_user()), NULL);
    service_run(socket);
    return NULL;
}

WRAP(program_start);
pid_t __wrap_program_start(const char *const *argv, int fd, int as_fd) {
    static int storage;
    pthread_t thread;
    if (strstr(argv[0], "mayfly-storage")) {
        storage = dup(fd);
        CHECK(pthread_create(&thread, NULL, run_storage, &storage) == 0);
    } else {
        peers_start(dup(fd));
    }
    return 1;
}

static int *newest_client(void) {
    return &clients[(client_count + CLIENTS_MAX - 1) % CLIENTS_MAX];
}

static bool serve_others(void) {
    return read_pending(*newest_client(), &reply) || peers_serve() || (serve_more && serve_more());
}

static void open_client(void) {
    client_count++;
    close_fd(newest_client());
    *newest_client() = connect_to(DOOR, SOCK_STREAM);
    buffer_free(&reply);
}

void append_filled(struct buffer *text, struct input given) {
    while (given.size > 0) {
        int letter = given.size > 1 && *given.data == '$' ? given.data[1] : 0;
        const char *value = letter == 'S'   ? session_id
                            : letter == 'I' ? last_id
                            : letter == 'X' ? peers_exec_id
                                            : NULL;
        const char *next = memchr(given.data + 1, '$', given.size - 1);
        struct input plain = take_bytes(&given, value  ? 2
                                                : next ? (size_t)(next - given.data)
                                                       : given.size);
        buffer_append(text, value ?: plain.data, value ? strlen(value) : plain.size);
    }
}

static void note_ids(void) {
    const char *body = reply.size > 0 ? memmem(reply.data, reply.size, "\r\n\r\n", 4) : NULL;
    AUTO_JSON json_t *told =
        body ? json_loadb(body, reply.data + reply.size - body, 0, NULL) : NULL;
    const char *id = json_get_string(told, "id") ?: json_get_string(told, "snapshotID");
    if (id)
        snprintf(last_id, sizeof last_id, "%s", id);
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        snprintf(session_id, sizeof session_id, "%s", session->id);
}

void settle(void) {
    core_settle(serve_others);
    note_ids();
}

static void append_credentials(struct buffer *text) {
    AUTO_JSON json_t *access = e2b_access_token(token_with_secret(TOKEN), NULL, session_id);
    buffer_printf(text,
                  "Authorization: Bearer " TOKEN "\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\n",
                  session_id, json_string_value(access));
}

/* "METHOD PATH", lines of headers, an empty line and the body, which Connect may want framed. */
static void send_request(struct input given, bool is_framed) {
    AUTO_BUFFER struct buffer filled = {0}, text = {0};
    append_filled(&filled, given);
    struct input rest = {filled.data ?: "", filled.size};
    for (const char *version = " HTTP/1.1"; rest.size > 0; version = "") {
        const char *end = memchr(rest.data, '\n', rest.size);
        struct input line = take_bytes(&rest, end ? (size_t)(end - rest.data) : rest.size);
        take_bytes(&rest, 1);
        if (line.size == 0)
            break;
        buffer_append(&text, line.data, line.size);
        buffer_printf(&text, "%s\r\n", version);
    }
    append_credentials(&text);
    buffer_printf(&text, "Host: core\r\nContent-Length: %zu\r\n\r\n", rest.size + is_framed * 5);
    if (is_framed)
        buffer_append(&text, (uint8_t[]){0, 0, 0, rest.size >> 8, rest.size}, 5);
    buffer_append(&text, rest.data, rest.size);
    open_client();
    buffer_write(&text, *newest_client());
}

bool succeeds(const char *request) {
    send_request((struct input){request, strlen(request)}, false);
    settle();
    return reply.size > 12 && reply.data[strlen("HTTP/1.1 ")] == '2';
}

static void send_filled(int socket, struct input given) {
    AUTO_BUFFER struct buffer text = {0};
    append_filled(&text, given);
    send(socket, text.data, text.size, MSG_DONTWAIT);
}

/* The first byte is the frame's kind, counted from "@". */
static void send_frame(struct input given) {
    AUTO_BUFFER struct buffer data = {0}, text = {0};
    enum frame_kind kind = take_number(&given, 1) % 16;
    append_filled(&data, given);
    frame_append(&text, &(struct frame){kind, ++sequence, data.data, data.size});
    buffer_write(&text, peer_socket(PEER_AGENT));
}

static void flood(struct input given) {
    static char filler[AGENT_DATA_MAX];
    AUTO_BUFFER struct buffer text = {0};
    enum frame_kind kind = take_number(&given, 1) % 16;
    memset(filler, (int)take_number(&given, 1), sizeof filler);
    for (int i = 0; i < 3; i++)
        frame_append(&text, &(struct frame){kind, ++sequence, filler, sizeof filler});
    buffer_write(&text, peer_socket(PEER_AGENT));
}

static void send_report(struct input given) {
    struct vmm_report report = {0};
    memcpy(&report, given.data, MIN(given.size, sizeof report));
    send(peer_socket(PEER_KEEPER), &report, sizeof report - (given.size == 0), MSG_DONTWAIT);
}

void core_take_turn(int step, struct input data) {
    static const char peer_letters[] = {[PEER_AGENT] = 'a',
                                        [PEER_GATEWAY] = 'g',
                                        [PEER_BROKER_CALL] = 'b',
                                        [PEER_IMPORTER] = 'i',
                                        0};
    const char *peer = step ? memchr(peer_letters, step, sizeof peer_letters) : NULL;
    if (peer)
        send_filled(peer_socket(peer - peer_letters), data);
    else if (step == 'Q' || step == 'C')
        send_request(data, step == 'C');
    else if (step == 'O')
        open_client();
    else if (step == 'T')
        send_filled(*newest_client(), data);
    else if (step == 'E')
        shutdown(*newest_client(), data.size == 0 ? SHUT_WR : SHUT_RDWR);
    else if (step == 'F')
        send_frame(data);
    else if (step == 'M')
        flood(data);
    else if (step == 'K')
        send_report(data);
    else if (step == 'H')
        peer_hang_up(take_number(&data, 1) % (PEER_IMPORTER + 1));
    else if (step == 'R')
        peer_rotate(PEER_AGENT);
    else if (step == 'L')
        peers_answer_agents_calls = !peers_answer_agents_calls;
    else if (step == 'P')
        peers_workspace = data;
    else if (step == 'W')
        time_skipped += take_number(&data, 1) * SECOND;
}

void require(const char *request) {
    if (!succeeds(request))
        report_finding(__FILE__, __LINE__,
                       format_string("%s succeeds: %.*s", request, (int)reply.size, reply.data));
}

void core_restore_order(void) {
    static const char *const requests[] = {
        "DELETE /v1/host/drain",
        "DELETE /v1/host/egress-cut",
        ("PUT /v1/tenants/default\n\n{\"network\":{\"allow\":[\"*\",\"*:7000\"]},"
         "\"broker_scopes\":[\"open\",\"oauth\",\"kept\",\"lost\"]}"),
        "DELETE /v1/tenants/default/flag",
        ("PUT /v1/tenants/default/secrets/KEY\n\n"
         "{\"value\":\"a-long-value\",\"hosts\":[\"key.test\"]}"),
    };
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        require(requests[i]);
}

void core_start(const char *more_settings, bool (*more_peers)(void)) {
    static const char *const arguments[] = {"mayflyd", "--config=" SCRATCH "/config", NULL};
    AUTO_FREE char *config = format_string("%s%s", settings, more_settings);
    serve_more = more_peers;
    memset(clients, -1, sizeof clients);
    CHECK(make_parents("images/python@1/root/") == 0 && mkdir("state", 0700) == 0);
    close(make_file("config", config, strlen(config)));
    close(make_file("images/python@1/image.json", manifest, strlen(manifest)));
    close(make_file("state/admin.token", TOKEN, strlen(TOKEN)));
    program_launch(arguments);
    settle();
}

void core_end_everything(void) {
    peers_answer_agents_calls = true;
    peers_workspace = (struct input){0};
    for (int round = 0;
         round < 8 && (round == 0 || sandboxes_count() > 0 || sessions_live_count() > 0); round++) {
        for (size_t i = 0; i < CLIENTS_MAX; i++)
            close_fd(&clients[i]);
        for (size_t count = sessions_live_count(); count > 0; count--)
            succeeds("DELETE /v1/sessions/$S");
        peers_hang_up_agents();
        peer_hang_up(PEER_BROKER_CALL);
        settle();
        time_skipped += round > 0 ? MINUTE : 0;
        settle();
    }
    CHECK(sandboxes_count() == 0 && sessions_live_count() == 0);
}

void core_begin(void) {
    *session_id = *last_id = *peers_exec_id = '\0';
    sequence = 0;
    peers_answer_agents_calls = true;
}

bool is_unruly(struct input input) {
    return contains(input, "/host") || contains(input, "/tenants") || contains(input, "%W");
}
