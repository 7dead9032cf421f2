#include "cli/client.h"

#include <fcntl.h>
#include <string.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/io.h"

#define DEFAULT_URL "http://127.0.0.1:7411"
#define TOKEN_FILE "/var/lib/mayfly/admin.token"
#define CONNECT_TIMEOUT_S 30L
#define PAGE_ITEMS 1000

struct transfer {
    CURL *curl;
    const struct api_call *call;
    struct buffer reply;
};

int client_open(struct client *client, struct failure *failure) {
    char stored[256];
    const char *token = getenv("MAYFLY_TOKEN");
    int result = token ? 0 : read_text(AT_FDCWD, TOKEN_FILE, stored, sizeof stored);
    if (result < 0)
        return fail_because(failure, result, "set MAYFLY_TOKEN; cannot read " TOKEN_FILE);
    token = token ?: stored;

    *client = (struct client){
        .curl = curl_easy_init(),
        .url = copy_string(getenv("MAYFLY_URL") ?: DEFAULT_URL),
        .authorization =
            format_string("Authorization: Bearer %.*s", (int)strcspn(token, "\r\n"), token),
    };
    for (size_t end = strlen(client->url); end > 0 && client->url[end - 1] == '/';)
        client->url[--end] = '\0';
    return client->curl ? 0 : fail(failure, -ENOMEM, "cannot start libcurl");
}

void client_close(struct client *client) {
    curl_easy_cleanup(client->curl);
    free(client->url);
    free(client->authorization);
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

static CURLcode perform(const struct client *client, struct transfer *transfer) {
    const struct api_call *call = transfer->call;
    AUTO_FREE char *url = format_string("%s%s", client->url, call->path);
    AUTO_FREE char *json = call->json ? json_to_string(call->json) : NULL;
    struct curl_slist *headers = curl_slist_append(NULL, client->authorization);
    if (call->header)
        headers = curl_slist_append(headers, call->header);

    CURL *curl = client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    const char *authorities = getenv("MAYFLY_CA_FILE");
    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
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
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    return code;
}

int client_call(struct client *client, const struct api_call *call, json_t **ret_reply,
                struct failure *failure) {
    struct transfer transfer = {client->curl, call};
    CURLcode code = perform(client, &transfer);
    AUTO_JSON json_t *reply =
        json_loadb(transfer.reply.data ?: "", transfer.reply.size, JSON_ALLOW_NUL, NULL);
    buffer_free(&transfer.reply);

    long status = status_of(client->curl);
    if (code != CURLE_OK)
        return fail(failure, -ECONNABORTED,
                    "%s: %s. Is mayflyd running there? MAYFLY_URL says where", client->url,
                    curl_easy_strerror(code));
    if (status >= 300)
        return fail(failure, -EREMOTE, "%s (HTTP %ld)",
                    json_get_string(reply, "detail") ?: "the server refused", status);
    if (ret_reply)
        *ret_reply = json_incref(reply);
    return 0;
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
        const json_t *items = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(items); i++)
            if (visit(userdata, json_array_get(items, i), failure) < 0)
                return failure->error;
    } while (json_get_string(page, "next"));
    return 0;
}
