/* Calls to etcd and to other hosts: libcurl on the event loop. */
#pragma once

#include <curl/curl.h>

#include "lib/failure.h"
#include "lib/json.h"

/* Embedded in its user, who sets what else it needs on `easy`. */
struct http {
    CURL *easy;
    struct curl_slist *headers;
    char error[CURL_ERROR_SIZE];
    /* A failure is -ECONNREFUSED if nothing was sent, and -EHOSTUNREACH otherwise. */
    void (*done)(struct http *http, const struct failure *failure);
};

/* A `timeout` of zero means none. */
void http_prepare(struct http *http, const char *origin, const char *path, uint64_t timeout);
void http_add_header(struct http *http, const char *name, const char *value);
/* A copy of it. */
void http_set_body(struct http *http, const json_t *body);
void http_start(struct http *http, void (*done)(struct http *http, const struct failure *failure));
/* After curl_easy_pause. */
void http_wake(void);
unsigned http_status(const struct http *http);
/* At any time but from within a callback that is set on `easy`. Safe on one that has ended. */
void http_end(struct http *http);

/* `reply` is NULL if it is not JSON. */
typedef void http_callback(void *userdata, unsigned status, json_t *reply,
                           const struct failure *failure);
/* Starts one that is prepared, and takes it over. */
void http_fetch(struct http *prepared, http_callback *callback, void *userdata);
