/* The SDKs speak to seven kinds of route, each with errors of its own. */
#pragma once

#include "core/http/server/dialect.h"

extern const struct dialect e2b_api, /* about sandboxes, with the API key */
    e2b_volume,                      /* to one volume's files, with its token */
    e2b_upload,                      /* a template's files, to a signed URL */
    e2b_plain,                       /* to one sandbox, from here on: plain HTTP */
    e2b_unary,                       /* a Connect call with one reply */
    e2b_stream,                      /* a Connect call with a stream of them */
    e2b_cells;                       /* lines of JSON from an interpreter */
