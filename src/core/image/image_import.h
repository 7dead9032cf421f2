/* An image's way in: put on record, imported, uploaded to a fleet's store, and ready. */
#pragma once

#include "core/db/database.h"
#include "core/sandbox/image.h"

/* What makes an image's files, where they are not simply there. */
struct image_maker {
    /* Returns a tar of its root. It may add to the importer's order, and to the manifest. */
    WAITS int (*make)(struct image_maker *maker, json_t *order, json_t *manifest,
                      struct failure *failure);
    void (*cancel)(struct image_maker *maker, const char *why);
    /* The last call, once the outcome is on record. `image` is NULL if there is none. */
    WAITS void (*finish)(struct image_maker *maker, struct image *image);
};

struct image_order {
    const char *reference, *actor;
    json_t *manifest; /* what is known of it beforehand */
    json_t *order;    /* for the importer */
    int input;        /* or -1 */
    bool awaits_upload;
    struct image_maker *maker; /* or NULL */
};

/* Takes the order's JSON and its input. Calls back once the import is on record and has begun. */
void image_import(const struct image_order *order, query_callback *callback, void *userdata);
bool image_is_importing(uint64_t id);
/* How many of its own a tenant, given by its number, is uploading straight to an importer. */
unsigned images_uploading(int64_t owner);
bool image_is_taken(const char *reference);
/* The socket to write its archive to, once; or -1. */
int image_take_upload(const struct image *image);
/* Does nothing unless it is importing. */
void image_cancel_import(uint64_t id, const char *why);

/* For one that has turned out not to work. */
WAITS void image_record_failure(const struct image *image, const char *why, const char *actor);

/* In a fleet: puts on record that this host's imports have failed, if a stop has cut them short. */
void images_record_interrupted(void);
