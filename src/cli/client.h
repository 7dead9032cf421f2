/* A client of the REST API, over libcurl. One serves one thread, and keeps its connection. */
#pragma once

#include <curl/curl.h>

#include "base/failure.h"
#include "base/json.h"

struct client {
    CURL *curl;
    char *url, *authorization;
};

struct api_call {
    const char *method, *path;
    const char *header; /* one more, or NULL */
    const json_t *json; /* the body; or else `data` */
    const void *data;
    size_t size;
    FILE *upload; /* or else this, to its end */
    /* If set, it gets a successful reply as it arrives. */
    void (*receive)(void *userdata, const char *data, size_t size);
    void *userdata;
};

/* From MAYFLY_URL and MAYFLY_TOKEN, or else as the daemon on this host has them by default. */
int client_open(struct client *client, struct failure *failure);
void client_close(struct client *client);

/* Fails with -EREMOTE and the problem's detail if the API refuses. `ret_reply` may be NULL. */
int client_call(struct client *client, const struct api_call *call, json_t **ret_reply,
                struct failure *failure);

/* Visits the items of every page, until one fails. */
typedef int item_visitor(void *userdata, json_t *item, struct failure *failure);
int client_list(struct client *client, const char *path, item_visitor *visit, void *userdata,
                struct failure *failure);

/* As one segment of a path, or one value of a query. */
void append_escaped(struct buffer *path, const char *text);
