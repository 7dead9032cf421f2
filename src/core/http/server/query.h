/* A request's query parameters. Each function that returns false has sent the refusal. */
#pragma once

#include "core/http/server/request.h"

/* Decodes them, and refuses any that the route does not take. */
bool query_read(struct request *request);

/* NULL if it is absent. */
const char *query_string(const struct request *request, const char *name);
/* These leave the value alone if the parameter is absent. */
bool query_bool(struct request *request, const char *name, bool *value);
bool query_number(struct request *request, const char *name, uint64_t least, uint64_t most,
                  uint64_t *value);
bool query_seconds(struct request *request, const char *name, uint64_t most, double *value);

#define PAGE_LIMIT_DEFAULT 100
#define PAGE_LIMIT_MAX 1000

/* For a list whose rows each have a rising "number". */
struct page {
    uint64_t after;
    uint64_t fetch;       /* one more than the limit, which tells whether another page follows */
    bool is_newest_first; /* the numbers fall, from below `after` */
};

bool query_page(struct request *request, struct page *ret_page);
/* Answers with the rows that were fetched for the request's page. */
void reply_page(struct request *request, const json_t *rows,
                json_t *(*describe)(const json_t *row));

/* As E2B pages: the array alone, with `next`, or NULL on the last, in a header. Takes `items`. */
void reply_bare_page(struct request *request, json_t *items, const char *next);
