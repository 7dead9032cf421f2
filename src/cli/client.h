/* A client of the REST API, over libcurl. One serves one thread, and keeps its connection. */
#pragma once

#include <curl/curl.h>

#include "lib/failure.h"
#include "lib/json.h"

/* How long a daemon may be away before a command gives up. */
#define RESTART_PATIENCE_S 30
#define AUTHORIZATION_OPENING "Authorization: Bearer "

struct client {
    CURL *curl;
    char *url, *authorization;
    char *host_header;      /* that names one host of a fleet, or NULL */
    const char *pinned_key; /* of the daemon on this host, if it was found there and has TLS */
    bool is_local;
    long status;     /* of the last reply */
    json_t *problem; /* if that was a refusal; or NULL */
};

struct api_call {
    const char *method, *path;
    const char *header; /* one more, or NULL */
    const json_t *json; /* the body; or else `data` */
    /* Its fields that no user chose, each between spaces. A policy that allows less lowers them. */
    const char *negotiable;
    const void *data;
    size_t size;
    FILE *upload; /* or else this, to its end */
    /* Or else what this gives: the count, zero at the end, or a negative errno to give up. */
    ssize_t (*send)(void *userdata, char *room, size_t capacity);
    /* If set, it gets a successful reply as it arrives. */
    void (*receive)(void *userdata, const char *data, size_t size);
    /* If set, it is called about once a second at least. Returning false gives up. */
    bool (*goes_on)(void *userdata);
    void *userdata;
};

/* From MAYFLY_URL and MAYFLY_TOKEN, or else as the daemon on this host has them. */
int client_open(struct client *client, struct failure *failure);
/* The same, with this token in place of MAYFLY_TOKEN. */
int client_open_with(struct client *client, const char *token, struct failure *failure);
void client_name_host(struct client *client, const char *host);
void client_close(struct client *client);

/* Fails with -EREMOTE and the problem's detail if the API refuses, and with -ECANCELED if the
 * caller gives up. One that streams no body is repeated where that is safe. `ret_reply` may be
 * NULL. */
int client_call(struct client *client, const struct api_call *call, json_t **ret_reply,
                struct failure *failure);
/* Whether the problem, which may be NULL, is of that kind. */
bool problem_has_slug(const json_t *problem, const char *slug);
/* Whether a pause or a restart cut the last call before it took effect. If so, and if it has not
 * been tried too often, this waits until it is worth another try. */
bool client_may_repeat(struct client *client, unsigned tries);
/* Of the last reply, or NULL. It lasts until the next call of either. */
const char *client_header(const struct client *client, const char *name);
/* Makes the client's handle ready for a request to that path. */
void client_prepare(const struct client *client, const char *path);

/* Visits the items of every page, until one fails. */
typedef int item_visitor(void *userdata, json_t *item, struct failure *failure);
int client_list(struct client *client, const char *path, item_visitor *visit, void *userdata,
                struct failure *failure);
/* An array of them. NULL on failure. */
json_t *client_list_all(struct client *client, const char *path, struct failure *failure);

/* A path to free. */
char *session_path_of(const char *id);
/* The same, for a file in the guest; a relative one is in /workspace. It ends in a query. */
char *file_path_of(const char *id, const char *file);
/* As one segment of a path, or one value of a query. */
void append_escaped(struct buffer *path, const char *text);
