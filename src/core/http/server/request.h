/* One HTTP request, as the routes see it. server.c implements this over libmicrohttpd.
 *
 * While a request waits for something, its connection is suspended, and a suspended connection is
 * never closed: so the request outlives whatever it waits for. Only while a body streams in or out
 * can the client end it, and then the `closed` hook must cancel the rest. */
#pragma once

#include "core/session/session.h"
#include "lib/digest.h"
#include "lib/json.h"

#define ROUTE_PARAMETERS_MAX 2
#define SIZE_UNKNOWN UINT64_MAX

struct dialect;
struct request;
struct route;

/* Every member is optional. */
struct request_hooks {
    void (*body)(struct request *request, const char *data, size_t size);
    void (*body_end)(struct request *request);
    void (*drained)(struct request *request); /* the reply's stream has room again */
    void (*closed)(struct request *request);  /* the last call: release `state` */
    /* The socket stays the server's. `early` is what the client has sent on it already. */
    void (*upgraded)(struct request *request, int socket, const char *early, size_t size);
};

struct request {
    char id[21];
    const char *method, *path; /* as they were sent */
    bool is_part;              /* of a list that a host of the fleet gathers */
    bool is_visit;             /* its token is one that its dialect has admitted it under */
    const struct route *route;
    const struct dialect *dialect;          /* its route's, or our own */
    char *parameters[ROUTE_PARAMETERS_MAX]; /* from the path, decoded */
    json_t *query;                          /* each name's values, decoded, in an array */
    json_t *body;
    bool is_body_blank;        /* and so read as {} */
    struct digest body_digest; /* of its canonical form, if it has an Idempotency-Key */
    json_t *notes;             /* what a dialect must remember for its reply */
    struct session *session;
    struct transfer *transfer; /* of a file */
    struct trace *trace;       /* or NULL */

    /* Who asks, and for whom. The request holds a reference to each. */
    struct token *token;
    struct tenant *tenant;
    struct link link; /* among all that have a token */

    const struct request_hooks *hooks;
    void *state;
};

const char *request_header(const struct request *request, const char *name);
bool request_accepts(const struct request *request, const char *media_type);
/* The declared length of the body, or SIZE_UNKNOWN. */
uint64_t request_body_size(const struct request *request);
/* Nothing else notices a client that leaves while its request waits. */
bool request_client_has_left(const struct request *request);
/* Whether it has come through the preview proxy. */
bool request_is_from_previews(const struct request *request);
/* For one that has got its token after its headers were handled. */
void request_note_token(struct request *request);
/* Breaks its connection, so that nothing more goes in or out. */
void request_cut_off(struct request *request);
/* Visits the query's names and values as they were sent. */
void request_visit_query(struct request *request,
                         void (*visit)(void *userdata, const char *name, const char *value),
                         void *userdata);

/* For a library that works on the connection itself. */
struct MHD_Connection *request_connection(const struct request *request);
/* An object of the headers whose names begin so, by the rest of the name in lower case. */
json_t *request_headers_after(const struct request *request, const char *prefix);

/* Adds to its `notes`. Takes the reference. */
void request_note(struct request *request, const char *name, json_t *value);

/* Ends the present hooks, if any, and sets new ones. */
void request_hook(struct request *request, const struct request_hooks *hooks, void *state);
/* While it is held, no more of the body is read. */
void request_hold(struct request *request, bool held);

/* The next reply that is empty or JSON, and no error, goes to `then` instead of the client. So a
 * route of another dialect can be made of our own routes' handlers. `result` may be NULL. */
void request_divert(struct request *request, void (*then)(struct request *request, json_t *result));

/* A request has one reply. If it comes early, the rest of the body is dropped. */
bool request_is_answered(const struct request *request);
void reply_empty(struct request *request, unsigned status);
/* Takes the contents of `body`. */
void reply_buffer(struct request *request, unsigned status, const char *type, struct buffer *body);
/* `body` never changes, and is not copied. */
void reply_constant(struct request *request, unsigned status, const char *type,
                    const struct buffer *body);
/* Both take the reference. */
void reply_json(struct request *request, unsigned status, json_t *body);
void reply_json_as(struct request *request, unsigned status, const char *type, json_t *body);
/* Takes the descriptor. Once the file is closed, its size is taken off `total`. */
void reply_file(struct request *request, unsigned status, const char *type, int fd, uint64_t size,
                _Atomic uint64_t *total);
void reply_stream(struct request *request, unsigned status, const char *type, uint64_t size);
/* A stream that no proxy should hold back. */
void reply_events(struct request *request, const char *type);
/* 101, and then the `upgraded` hook. The request lasts until request_end_upgrade. */
void reply_upgrade(struct request *request, const char *protocol);
void request_end_upgrade(struct request *request);
/* Straight after one of the above. */
void reply_header(struct request *request, const char *name, const char *value);

/* Returns whether there is room for more. If not, wait for the `drained` hook. */
bool stream_write(struct request *request, const void *data, size_t size);
/* A stream that is not whole breaks the connection, so that the client can tell. */
void stream_end(struct request *request, bool is_whole);
