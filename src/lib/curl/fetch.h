/* Single requests over libcurl. Every call blocks, and none follows a redirect. */
#pragma once

#include <curl/curl.h>

#include "lib/buffer.h"
#include "lib/failure.h"

/* The handle trusts the system's roots, and those in `roots`, which is PEM or NULL. */
CURL *fetch_open(const char *url, const char *roots);
void fetch_close(CURL **curl);
#define AUTO_FETCH __attribute__((cleanup(fetch_close)))

struct curl_slist *fields_add(struct curl_slist *fields, const char *name, const char *value);
void fields_free(struct curl_slist **fields);
#define AUTO_FIELDS __attribute__((cleanup(fields_free)))

/* Returns the status, or fails with libcurl's words. Without a `body`, the reply's is dropped. */
int fetch_run(CURL *curl, long timeout_s, struct buffer *body, size_t most,
              struct failure *failure);

/* Appends NAME=VALUE to a form. */
void form_add(struct buffer *form, const char *name, const char *value);
/* A request to an OAuth token endpoint (RFC 6749). A client without a `secret` is a public one. */
int fetch_token(CURL *curl, const char *client_id, const char *secret, struct buffer *form,
                struct buffer *answer, struct failure *failure);
