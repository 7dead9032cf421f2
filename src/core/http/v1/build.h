/* An import whose files a builder makes: from a Dockerfile, or from an archive or a registry that a
 * tenant names. So the host itself fetches and unpacks no layers of a tenant's. */
#pragma once

#include "core/http/server/request.h"
#include "core/http/v1/builder.h"
#include "core/image/image_import.h"

struct build {
    struct image_maker maker;
    struct link link;
    struct builder builder;
    char *reference, *old_cache;
    /* These may be changed until it is started. */
    json_t *wanted;           /* for builder_build; NULL for an archive */
    const struct image *base; /* that the Dockerfile lacks a FROM for; or NULL */
    json_t *manifest;         /* what is to be added to the image's */
    /* Optional: for an image that has become ready. A failure fails the image. */
    WAITS int (*conclude)(struct build *build, struct image *image, struct failure *failure);

    bool is_started;
    json_t *new_cache;
};

/* Starts its builder, for an image that is to be imported with `&build->maker`. Takes `wanted`.
 * Returns a problem, or NULL. */
WAITS json_t *build_open(struct tenant *tenant, const char *actor, const char *reference,
                         json_t *wanted, struct build **ret_build);
/* NULL unless this host is building that image. */
struct build *build_of(const struct image *image);
/* Sends the request's body to that path in the builder, as a file or as an archive to unpack. */
void build_take_upload(struct request *request, struct build *build, const char *path,
                       bool extracts);
/* Its lines after that number, at most a page of them. NULL, having refused, on failure. */
WAITS json_t *build_lines(struct request *request, const struct image *image, uint64_t after);
