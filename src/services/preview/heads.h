/* The heads of a visitor's request and of the guest's response, as the other side gets them. */
#pragma once

#include "lib/egress/http.h"

/* A request for a preview. */
struct preview_request {
    struct http_head head;
    unsigned port;
    char *session;
    char *origin;        /* the preview's own */
    char *target;        /* without the secret */
    char *authorization; /* for the core */
    char *new_secret;    /* that came in the URL, and is to become a cookie; or NULL */
    bool is_for_core;    /* one of E2B's routes */
    bool wants_upgrade;
    bool keeps_host; /* as the core says; if not, the guest is led to think that it is localhost */
};

/* `head` is set already. Returns zero, or the status of a reply of our own, with its text. */
unsigned preview_request_read(struct preview_request *asked, const char **ret_text);
void preview_request_free(struct preview_request *asked);

void append_tunnel_request(struct buffer *output, const struct preview_request *asked);
/* Whether a browser is about to show the URL with its secret. The second sends it on without. */
bool preview_request_is_navigation(const struct preview_request *asked);
void append_redirect(struct buffer *output, const struct preview_request *asked);

/* Neither has the fields about framing, nor the empty line. */
void append_request_head(struct buffer *output, const struct preview_request *asked);
void append_response_head(struct buffer *output, const struct preview_request *asked,
                          const struct http_head *response);
