/* Posting JSON: a webhook's events, and traces. Only the status of an answer counts. */
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/curl/fetch.h"
#include "services/outbound/jobs.h"

#define TIMEOUT_S 15L
/* After this, the rest of a batch is left for the next job. */
#define BATCH_TIME (20 * SECOND)

/* A message has "headers" and a "body". */
static int post(CURL *curl, const json_t *message, struct failure *failure) {
    AUTO_FIELDS struct curl_slist *fields =
        curl_slist_append(fields_add(NULL, "Content-Type", "application/json"), "Expect:");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(message, "headers"), name, value)
        fields = fields_add(fields, name, json_string_value(value));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "mayfly/" MAYFLY_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json_get_string(message, "body"));
    int status = fetch_run(curl, TIMEOUT_S, NULL, 0, failure);
    if (status < 0 || status / 100 == 2)
        return MIN(status, 0);
    return fail(failure, status == 429 || status >= 500 ? -EAGAIN : -ENODATA, "it answers %d",
                status);
}

int post_traces(const struct job_order *order, struct failure *failure) {
    AUTO_FETCH CURL *curl =
        fetch_open(json_get_string(order->job, "url"), json_get_string(order->job, "roots"));
    return post(curl, order->job, failure);
}

static curl_socket_t give_connection(void *connection, curlsocktype purpose,
                                     struct curl_sockaddr *address) {
    return take_fd(connection);
}

/* All go over the one connection that the connector has vetted, for as long as the server keeps it
 * open. The address only keeps libcurl from resolving the name: see refuse_new_connections. */
int post_webhooks(const struct job_order *order, struct failure *failure) {
    const json_t *messages = json_object_get(order->job, "messages");
    AUTO_FETCH CURL *curl =
        fetch_open(json_get_string(order->job, "url"), json_get_string(order->job, "roots"));
    AUTO_FIELDS struct curl_slist *nowhere = curl_slist_append(NULL, "::127.0.0.1:");
    AUTO_CLOSE int connection = order->connection;
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, nowhere);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, give_connection);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &connection);
    uint64_t deadline = monotonic_now() + BATCH_TIME;
    size_t taken = 0;
    int result = 0;
    while (taken < json_array_size(messages) && monotonic_now() < deadline &&
           (result = post(curl, json_array_get(messages, taken), failure)) == 0)
        taken++;
    json_object_set_new(order->answer, "taken", json_integer((json_int_t)taken));
    return taken > 0 && result == -EIO ? 0 : result;
}
