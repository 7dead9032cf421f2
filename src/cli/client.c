#include "cli/client.h"

#include <fcntl.h>
#include <string.h>

#include "cli/local.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

#define CONNECT_TIMEOUT_S 30L
#define PAGE_ITEMS 1000
#define TRIES_MAX 5
#define PROBLEM_PREFIX "urn:mayfly:problem/"

struct transfer {
    CURL *curl;
    const struct api_call *call;
    struct buffer reply;
};

void client_name_host(struct client *client, const char *host) {
    free(client->host_header);
    client->host_header =
        host && *host ? format_string("Mayfly-Host: %.*s", (int)strcspn(host, "\r\n"), host) : NULL;
}

int client_open(struct client *client, struct failure *failure) {
    return client_open_with(client, getenv("MAYFLY_TOKEN"), failure);
}

int client_open_with(struct client *client, const char *token, struct failure *failure) {
    char stored[256];
    const char *url = getenv("MAYFLY_URL");
    const struct local_daemon *local = token && url ? NULL : local_daemon();
    int result = token ? 0 : read_text(AT_FDCWD, local->token_file, stored, sizeof stored);
    if (result < 0)
        return fail_because(failure, result, "set MAYFLY_TOKEN%s; cannot read %s",
                            result == -EACCES ? ", or use sudo" : "", local->token_file);
    token = token ?: stored + strspn(stored, "\xef\xbb\xbf \t\r\n");

    *client = (struct client){
        .curl = curl_easy_init(),
        .url = copy_string(url ?: local->url),
        .authorization =
            format_string(AUTHORIZATION_OPENING "%.*s", (int)strcspn(token, "\r\n"), token),
        .pinned_key = url ? NULL : local->pinned_key,
        .is_local = !url,
    };
    for (size_t end = strlen(client->url); end > 0 && client->url[end - 1] == '/';)
        client->url[--end] = '\0';
    client_name_host(client, getenv("MAYFLY_HOST"));
    return client->curl ? 0 : fail(failure, -ENOMEM, "cannot start libcurl");
}

void client_close(struct client *client) {
    curl_easy_cleanup(client->curl);
    free(client->url);
    free(client->authorization);
    free(client->host_header);
    json_decref(client->problem);
}

static long status_of(CURL *curl) {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_data(char *data, size_t one, size_t size, void *userdata) {
    struct transfer *transfer = userdata;
    if (transfer->call->receive && status_of(transfer->curl) < 300)
        transfer->call->receive(transfer->call->userdata, data, size);
    else
        buffer_append(&transfer->reply, data, size);
    return size;
}

static size_t on_room(char *room, size_t one, size_t capacity, void *userdata) {
    const struct api_call *call = userdata;
    ssize_t size = call->send(call->userdata, room, capacity);
    return size < 0 ? CURL_READFUNC_ABORT : (size_t)size;
}

static int on_progress(void *userdata, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    const struct api_call *call = userdata;
    return !call->goes_on(call->userdata);
}

void client_prepare(const struct client *client, const char *path) {
    AUTO_FREE char *url = format_string("%s%s", client->url, path);
    const char *authorities = getenv("MAYFLY_CA_FILE");
    CURL *curl = client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    if (client->is_local)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    /* Its certificate need not name loopback: its very key is asked for instead. */
    if (client->pinned_key &&
        curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, client->pinned_key) == CURLE_OK) {
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

static CURLcode perform(const struct client *client, struct transfer *transfer) {
    const struct api_call *call = transfer->call;
    AUTO_FREE char *json = call->json ? json_to_string(call->json) : NULL;
    struct curl_slist *headers = curl_slist_append(NULL, client->authorization);
    if (client->host_header)
        headers = curl_slist_append(headers, client->host_header);
    if (call->header)
        headers = curl_slist_append(headers, call->header);

    CURL *curl = client->curl;
    client_prepare(client, call->path);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)equal(call->method, "HEAD"));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (json || call->data) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                         (curl_off_t)(json ? strlen(json) : call->size));
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json ? json : (const char *)call->data);
    }
    if (call->upload) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_READDATA, call->upload);
    }
    if (call->send) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
        curl_easy_setopt(curl, CURLOPT_READDATA, call);
    }
    if (call->goes_on) {
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, call);
    }
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    return code;
}

static int call_once(struct client *client, const struct api_call *call, json_t **ret_reply,
                     struct failure *failure) {
    struct transfer transfer = {client->curl, call};
    CURLcode code = perform(client, &transfer);
    AUTO_JSON json_t *reply =
        json_loadb(transfer.reply.data ?: "", transfer.reply.size, JSON_ALLOW_NUL, NULL);
    buffer_free(&transfer.reply);

    long status = client->status = status_of(client->curl);
    json_decref(client->problem);
    client->problem = status >= 300 ? json_incref(reply) : NULL;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail(failure, -ECANCELED, "the call was given up");
    if (code == CURLE_PARTIAL_FILE)
        return fail(failure, -ECONNABORTED, "the reply was cut short");
    if (code != CURLE_OK)
        return fail(failure, code == CURLE_COULDNT_CONNECT ? -ECONNREFUSED : -ECONNABORTED,
                    "%s: %s. Is mayflyd running there? MAYFLY_URL says where", client->url,
                    curl_easy_strerror(code));
    if (status >= 300)
        return fail(failure, -EREMOTE, "%s (HTTP %ld)",
                    json_get_string(reply, "detail") ?: "the server refused", status);
    if (ret_reply)
        *ret_reply = json_incref(reply);
    return 0;
}

bool problem_has_slug(const json_t *problem, const char *slug) {
    return equal(after_prefix(json_get_string(problem, "type") ?: "", PROBLEM_PREFIX), slug);
}

bool client_may_repeat(struct client *client, unsigned tries) {
    if (tries >= TRIES_MAX || !problem_has_slug(client->problem, "interrupted") ||
        !json_is_false(json_object_get(client->problem, "began")))
        return false;
    bool is_away = equal(json_get_string(client->problem, "cause"), "restart");
    for (int i = 0; is_away && i < RESTART_PATIENCE_S; i++) {
        sleep(1);
        is_away = call_once(client, &(struct api_call){"GET", "/healthz"}, NULL,
                            &(struct failure){0}) < 0;
    }
    return true;
}

static bool negotiate(const struct client *client, const struct api_call *call) {
    const char *field = json_get_string(client->problem, "field");
    json_t *most = json_object_get(client->problem, "most");
    AUTO_FREE char *word = format_string(" %s ", field ?: "");
    return field && call->negotiable && strstr(call->negotiable, word) &&
           json_number_value(most) < json_get_number(call->json, field, 0) &&
           json_object_set((json_t *)call->json, field, most) == 0;
}

int client_call(struct client *client, const struct api_call *call, json_t **ret_reply,
                struct failure *failure) {
    for (unsigned tries = 1;; tries++) {
        int result = call_once(client, call, ret_reply, failure);
        if (result != -EREMOTE || call->upload || call->send ||
            !(negotiate(client, call) || client_may_repeat(client, tries)))
            return result;
    }
}

const char *client_header(const struct client *client, const char *name) {
    struct curl_header *header;
    return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}

char *session_path_of(const char *id) {
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/sessions/");
    append_escaped(&path, *id ? id : "-");
    return copy_string(path.data);
}

char *file_path_of(const char *id, const char *file) {
    AUTO_FREE char *session = session_path_of(id);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/files?path=%s", session,
                  *file == '/' || is_in_home(file) ? "" : WORKSPACE "/");
    append_escaped(&path, file);
    return copy_string(path.data);
}

void append_escaped(struct buffer *path, const char *text) {
    char *escaped = curl_easy_escape(NULL, text, 0);
    buffer_printf(path, "%s", escaped ?: "");
    curl_free(escaped);
}

int client_list(struct client *client, const char *path, item_visitor *visit, void *userdata,
                struct failure *failure) {
    AUTO_JSON json_t *page = NULL;
    do {
        AUTO_BUFFER struct buffer paged = {0};
        buffer_printf(&paged, "%s%climit=%d&cursor=", path, strchr(path, '?') ? '&' : '?',
                      PAGE_ITEMS);
        append_escaped(&paged, json_get_string(page, "next") ?: "");
        json_decref(page);
        page = NULL;
        if (client_call(client, &(struct api_call){"GET", paged.data}, &page, failure) < 0)
            return failure->error;
        if (client_header(client, "Mayfly-Unanswered"))
            fprintf(stderr, "mayfly: this list lacks the hosts that did not answer: %s\n",
                    client_header(client, "Mayfly-Unanswered"));
        const json_t *items = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(items); i++)
            if (visit(userdata, json_array_get(items, i), failure) < 0)
                return failure->error;
    } while (json_get_string(page, "next"));
    return 0;
}

static int collect(void *items, json_t *item, struct failure *failure) {
    return json_array_append(items, item);
}

json_t *client_list_all(struct client *client, const char *path, struct failure *failure) {
    AUTO_JSON json_t *items = json_array();
    return client_list(client, path, collect, items, failure) < 0 ? NULL : json_incref(items);
}
