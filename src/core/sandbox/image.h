/* The images that sessions may use. A built-in one is a folder NAME@VERSION in images_dir, with
 * image.json, and a packed root for KVM or the same unpacked, as root/, for gVisor; these are
 * opened once, at start-up or at a reload. An imported one has the same in an artifact, and its
 * manifest in the database.
 *
 * An image that has been in use is never freed, since pools and starts that are under way point to
 * it. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

#define IMAGE_FORMAT_VERSION 1
#define IMAGE_REFERENCE_MAX 160
/* One that a tenant has made itself has the tenant's name and this before its own. */
#define OWNER_MARK "~"
#define IMAGE_NAME_CHARS "abcdefghijklmnopqrstuvwxyz0123456789-_."
#define RANK_UNPUBLISHED (-1)

struct image {
    char *reference; /* NAME@VERSION */
    char *name;
    const char *version;
    uint64_t id;   /* of its artifact; zero if it is built in */
    bool is_ready; /* to be used: neither importing, failed nor removed */
    /* A name alone means the version with the highest, and among those the newest. */
    int64_t rank;
    uint64_t last_used;

    json_t *manifest; /* which these point into */
    const char *digest, *user, *cwd;
    const char *warm_up;       /* a command that reads what most first commands will */
    const char *start, *ready; /* a server's command, and one that succeeds once it is up */
    json_t *env, *interpreters;

    int fd; /* the packed root, or -1 */
    bool is_erofs;
    uint64_t bytes, modified;
    bool has_tree;
    uint64_t folder_device, folder_inode;
};

/* Adds those that it does not have yet. One that fails is left out, and the others are added. */
int images_load(const char *directory, struct failure *failure);

/* One that is not ready yet. */
struct image *image_add(const char *reference, uint64_t id);
/* Takes up a manifest. Unless `folder` is NULL, it also opens the files there, and is then ready.
 */
int image_adopt(struct image *image, json_t *manifest, const char *folder, struct failure *failure);
/* It keeps its file and its manifest until the second. */
void image_remove(struct image *image);
void image_close(struct image *image);
/* Frees one that was found unfit as it was added. */
void image_discard(struct image *image);

/* By NAME@VERSION alone, in any state and any letter case. NULL if there is none. */
struct image *image_named(const char *reference);
/* Among those that are ready and that `has` accepts: by NAME@VERSION, or by NAME for its present
 * version. */
const struct image *image_choose(const char *reference,
                                 bool (*has)(const void *owner, const struct image *image),
                                 const void *owner);
/* The same for the config, which can name only what is built in, and is never left without. */
const struct image *image_find(const char *reference);
/* Whether its name alone means it, for whoever may use it. */
bool image_is_current(const struct image *image);
/* Whether versions of its name have another owner. */
bool image_name_is_shared(const struct image *image);
/* In order of name and version; NULL past the last. */
struct image *image_at(size_t index);
