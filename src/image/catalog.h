/* The images that sessions may use: each a folder NAME@VERSION with image.json, and root.squashfs
 * for KVM or the same unpacked, as root/, for gVisor.
 * They are opened once, at start-up, so files replaced later change nothing until the next. */
#pragma once

#include "base/failure.h"
#include "base/json.h"

#define IMAGE_FORMAT_VERSION 1

struct image {
    char *reference; /* NAME@VERSION */
    char *name;
    const char *version, *digest, *user, *cwd;
    const char *warm_up; /* a command that reads what most first commands will */
    json_t *env;
    int fd; /* root.squashfs, or -1 */
    uint64_t bytes, modified;
    bool has_tree;
    uint64_t folder_device, folder_inode;
};

int images_load(const char *directory, struct failure *failure);

/* By NAME@VERSION, or by NAME for its newest version, in any letter case. NULL if there is none. */
const struct image *image_find(const char *reference);
/* In order of name and version; NULL past the last. */
const struct image *image_at(size_t index);
