#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "etcd.h"
#include "fleet_peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/list.h"
#include "lib/poller.h"
#include "lib/text.h"

#define HEAD_END "\r\n\r\n"

struct connection {
    struct link link;
    struct watch watch;
    struct buffer input, output, subject;
    char *watched; /* a folder */
    bool has_lied;
};

struct lie {
    struct link link;
    char *subject;
    struct buffer reply;
};

static struct link connections = LIST_INITIALIZER(connections), lies = LIST_INITIALIZER(lies);
static struct watch listeners[2];
static bool has_served, has_etcd_lied;

static void hang_up(struct connection *connection) {
    watch_close(&connection->watch);
    list_remove(&connection->link);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    buffer_free(&connection->subject);
    free(connection->watched);
    free(connection);
}

static void flush(struct connection *connection) {
    buffer_write(&connection->output, connection->watch.fd);
    watch_set(&connection->watch, EPOLLIN | (connection->output.size > 0 ? EPOLLOUT : 0));
}

static void forget(struct lie *lie) {
    list_remove(&lie->link);
    buffer_free(&lie->reply);
    free(lie->subject);
    free(lie);
}

static bool is_about(const struct connection *connection, const char *subject) {
    return contains((struct input){connection->subject.data, connection->subject.size}, subject);
}

static void note_lie(struct connection *connection) {
    connection->has_lied = true;
    has_etcd_lied |= is_about(connection, "/v3/");
}

static void append_reply(struct buffer *output, const struct buffer *reply) {
    if (reply->size < strlen("HTTP") || memcmp(reply->data, "HTTP", strlen("HTTP")) != 0)
        buffer_printf(output, "HTTP/1.1 200 OK\r\nContent-Length: %zu" HEAD_END, reply->size);
    buffer_append(output, reply->data, reply->size);
}

static void begin_watch(struct connection *connection, const json_t *range, struct buffer *reply) {
    AUTO_FREE char *next = format_string("%ld", model_revision() + 1);
    free(connection->watched);
    connection->watched = model_key(range);
    buffer_printf(&connection->subject, " %s", connection->watched);
    buffer_printf(reply, "HTTP/1.1 200 OK" HEAD_END "{\"result\":{\"compact_revision\":\"%d\"}}\n",
                  !equal(json_get_string(range, "start_revision"), next));
}

/* Returns false to hang up. */
static bool answer(struct connection *connection, const char *path, const json_t *request) {
    const char *method = after_prefix(path, "/v3/");
    AUTO_BUFFER struct buffer honest = {0};
    buffer_free(&connection->subject);
    buffer_printf(&connection->subject, "%s", path);
    if (equal(method, "watch")) {
        begin_watch(connection, json_object_get(request, "create_request"), &honest);
    } else {
        AUTO_JSON json_t *reply =
            method ? model_call(method, request, &connection->subject) : json_object();
        json_append(&honest, reply);
    }
    LIST_FOR_EACH (struct lie, lie, &lies, link) {
        if (!is_about(connection, lie->subject))
            continue;
        note_lie(connection);
        bool goes_on = lie->reply.size > 0;
        append_reply(&connection->output, &lie->reply);
        forget(lie);
        return goes_on;
    }
    append_reply(&connection->output, &honest);
    return true;
}

static bool serve(struct connection *connection) {
    struct buffer *input = &connection->input;
    ssize_t count = buffer_read(input, connection->watch.fd, MIB);
    const char *end = count > 0 ? memmem(input->data, input->size, HEAD_END, 4) : NULL;
    if (!end)
        return count > 0 || count == -EAGAIN;
    size_t head_size = end + strlen(HEAD_END) - input->data;
    AUTO_FREE char *head = format_string("%.*s", (int)head_size, input->data);
    const char *length = strstr(head, "\nContent-Length:");
    size_t size = length ? strtoul(length + strlen("\nContent-Length:"), NULL, 10) : 0;
    if (input->size - head_size < size)
        return true;
    AUTO_JSON json_t *request = json_loadb(input->data + head_size, size, 0, NULL);
    buffer_consume(input, input->size);
    char *rest = head;
    strsep(&rest, " ");
    return answer(connection, strsep(&rest, " ") ?: "", request);
}

static void on_ready(struct watch *watch, uint32_t events) {
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    has_served = true;
    if (serve(connection))
        flush(connection);
    else
        hang_up(connection);
}

static void on_caller(struct watch *listener, uint32_t events) {
    struct connection *connection = NEW(struct connection);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK);
    has_served = true;
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    connection->watch = (struct watch){fd, .ready = on_ready};
    list_append(&connections, &connection->link);
    flush(connection);
}

static void tell_watchers(const char *key, const json_t *message) {
    LIST_FOR_EACH (struct connection, connection, &connections, link) {
        if (!connection->watched || !after_prefix(key, connection->watched))
            continue;
        json_append(&connection->output, message);
        buffer_printf(&connection->output, "\n");
        flush(connection);
    }
}

void fleet_peers_start(void) {
    model_start(tell_watchers);
    for (size_t i = 0; i < ARRAY_SIZE(listeners); i++) {
        int fd = open_loopback(SOCK_STREAM, i ? HOSTS_PORT : ETCD_PORT);
        listeners[i] = (struct watch){fd, .ready = on_caller};
        CHECK(listen(fd, SOMAXCONN) == 0 && watch_set(&listeners[i], EPOLLIN) == 0);
    }
}

bool fleet_peers_have_served(void) {
    bool result = has_served;
    has_served = false;
    return result;
}

void fleet_peers_lie(const char *subject, struct input reply) {
    struct lie *lie = NEW(struct lie);
    lie->subject = copy_string(subject);
    buffer_append(&lie->reply, reply.data, reply.size);
    list_append(&lies, &lie->link);
}

void fleet_peers_send(const char *subject, struct input text) {
    LIST_FOR_EACH (struct connection, connection, &connections, link) {
        if (!is_about(connection, subject))
            continue;
        note_lie(connection);
        buffer_append(&connection->output, text.data, text.size);
        if (text.size > 0)
            flush(connection);
        else
            hang_up(connection);
    }
}

bool fleet_peers_repent(void) {
    bool result = has_etcd_lied;
    has_etcd_lied = false;
    LIST_FOR_EACH (struct lie, lie, &lies, link)
        forget(lie);
    LIST_FOR_EACH (struct connection, connection, &connections, link)
        if (connection->has_lied)
            hang_up(connection);
    return result;
}
