/* The session in which Buildah makes an image. builder.sh has its side. */
#pragma once

#include "core/image/build_log.h"
#include "core/session/session.h"

#define BUILDER_CONTEXT "/build/context"
#define BUILDER_ARCHIVE "/build/given.tar"

struct builder {
    struct tenant *tenant;
    char actor[TOKEN_ID_CAPACITY];
    struct session *session;
    struct build_log log;
    bool is_for_all; /* so none of the tenant's own images may get into it */
};

/* `wanted` may have "allow", "size" and "disk_bytes". `cache` is a snapshot to try, or NULL.
 * Returns a problem, or NULL. */
WAITS json_t *builder_open(struct builder *builder, const json_t *wanted, const char *cache);
WAITS void builder_close(struct builder *builder);

/* `wanted` may have "dockerfile", "target", "args", "no_cache", "credentials" and "insecure". With
 * NULL, it loads BUILDER_ARCHIVE instead. With a `base`, the Dockerfile lacks its FROM. */
WAITS int builder_build(struct builder *builder, const json_t *wanted, const struct image *base,
                        struct failure *failure);
/* Returns a tar of the root, of at most `room` bytes, and gives the image's OCI config as text. */
WAITS int builder_fetch(struct builder *builder, uint64_t room, json_t **ret_config,
                        struct failure *failure);
/* The id of a snapshot for the next build; or NULL, and the log says why. */
WAITS json_t *builder_save_cache(struct builder *builder);
