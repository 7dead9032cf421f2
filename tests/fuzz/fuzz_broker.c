/* A guest's call to the broker, and what the token server and the service answer. No credential
 * may reach the guest. */
#include <curl/curl.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>

#include "lib/io.h"
#include "lib/packet.h"
#include "services/broker/call.h"
#include "support.h"

#define SERVICE "service.sock"
#define SECRET "s3cr3t-of-the-scope"

static int listener;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The steps that are left for the servers. */
static struct input answers;

WRAP(curl_easy_init);
CURL *__wrap_curl_easy_init(void) {
    CURL *curl = __real_curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, SERVICE);
    return curl;
}

static void *serve(void *unused) {
    for (;;) {
        AUTO_CLOSE int peer = accept(listener, NULL, NULL);
        struct input answer = {""};
        pthread_mutex_lock(&lock);
        if (peer >= 0 && take_step(&answers, &answer) >= 0)
            write_all(peer, answer.data, answer.size);
        pthread_mutex_unlock(&lock);
        shutdown(peer, SHUT_WR);
        while (TEMP_FAILURE_RETRY(read(peer, (char[4096]){0}, 4096)) > 0) {
        }
    }
    return NULL;
}

void fuzz_prepare(void) {
    pthread_t thread;
    json_setup();
    listener = listen_at(SERVICE, SOCK_STREAM);
    CHECK(fcntl(listener, F_SETFL, 0) == 0 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    CHECK(pthread_create(&thread, NULL, serve, NULL) == 0);
}

static json_t *grant_for(int kind) {
    json_t *grant = json_pack("{s:s, s:s, s:s, s:s, s:i}", "url", "http://service.test/", "header",
                              "Authorization", "prefix", kind == 'P' ? "" : "Bearer", "secret",
                              SECRET, "download_bytes", 4096);
    if (kind == 'O' || kind == 'K')
        json_object_update_new(grant, json_pack("{s:s, s:s, s:s, s:s*, s:s}", "token_url",
                                                "http://tokens.test/", "client_id", "a b",
                                                "oauth_scope", "read", "token",
                                                kind == 'K' ? "kept" : NULL, "roots", ""));
    if (kind == 'N')
        json_object_update_new(grant, json_pack("{s:i, s:s}", "status", 403, "refusal", "no"));
    return grant;
}

static void set_answers(struct input steps) {
    pthread_mutex_lock(&lock);
    answers = steps;
    pthread_mutex_unlock(&lock);
}

/* The first step's letter chooses the grant, and its data is the guest's. */
void fuzz(struct input *input) {
    struct input request = {""};
    int kind = take_step(input, &request), guest[2], core[2];
    AUTO_BUFFER struct buffer received = {0};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, guest) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, core) == 0);
    CHECK(setsockopt(guest[1], SOL_SOCKET, SO_SNDBUFFORCE, &(int){64 * MIB}, sizeof(int)) == 0);
    CHECK(write_all(guest[0], request.data, request.size) == 0);
    shutdown(guest[0], SHUT_WR);
    if (kind == 'X')
        shutdown(core[0], SHUT_RDWR);
    packet_send(core[0], grant_for(kind));

    set_answers(*input);
    call_serve(guest[1], core[1]);
    set_answers((struct input){0});

    read_pending(guest[0], &received);
    CHECK(!contains((struct input){received.data, received.size}, SECRET));
    for (int i = 0; i < 2; i++) {
        close(guest[i]);
        close(core[i]);
    }
}
