/* Imported images, and which version of any image is published. Each change is audited, and is made
 * in the catalog only once the database has it. */
#pragma once

#include "image/catalog.h"
#include "tenant/tenant.h"

struct library_settings {
    double keep_unused_days; /* zero: for ever */
};

/* `changed` hears of each change to the catalog. */
int library_load(const struct library_settings *settings, void (*changed)(void),
                 struct failure *failure);

/* "importing", "ready" or "failed". */
const char *image_state(const struct image *image);
void image_note_use(const struct image *image);

struct image_order {
    const char *reference, *actor;
    json_t *manifest; /* what is known of it beforehand */
    json_t *order;    /* for the importer */
    int input;        /* or -1 */
    bool awaits_upload;
};

/* Takes the order's JSON and its input. Calls back once the import is on record and has begun. */
void image_import(const struct image_order *order, query_callback *callback, void *userdata);
bool image_is_taken(const char *reference);
/* The socket to write its archive to, once; or -1. */
int image_take_upload(const struct image *image);
/* Does nothing unless it is importing. */
void image_cancel_import(uint64_t id, const char *why);

/* Whether only its findings keep it from being ready. */
bool image_is_held(const struct image *image);
void image_waive(const struct image *image, const char *actor, query_callback *callback,
                 void *userdata);
void image_publish(const struct image *image, bool is_published, const char *actor,
                   query_callback *callback, void *userdata);
/* Sessions that use it go on. */
void image_delete(const struct image *image, const char *actor, query_callback *callback,
                  void *userdata);

/* Deletes those that have long been neither current nor used, and those whose tenant has gone. */
void images_collect(void);
