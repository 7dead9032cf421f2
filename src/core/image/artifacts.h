/* Parcels: the files of imported images and of volumes. One lasts while anything holds it: its
 * record, its import, a session or a snapshot. */
#pragma once

#include <stdbool.h>

#include "core/sandbox/image.h"

struct parcel_path {
    char text[48];
};

struct parcel_name {
    char text[24];
};

struct parcel_path parcel_path(uint64_t id);
struct parcel_name parcel_name(uint64_t id);
/* The names of all that are held, as keys. */
json_t *parcels_held(void);

/* A new id, with one hold. */
uint64_t parcel_new(void);
/* Zero is no parcel's id, and is ignored. */
void parcel_hold(uint64_t id);
void parcel_release(uint64_t id);
/* Whether anything holds it but its record. */
bool parcel_is_in_use(uint64_t id);
/* Releases a removed image's own hold, and closes the image when the last has gone. */
void parcel_release_image(struct image *image);

/* Of one that is held only as a name. */
void parcel_remove_files(uint64_t id);

/* For a session's image and volumes. */
void parcels_hold_for(const json_t *settings);
void parcels_release_for(const json_t *settings);

/* Once at start-up, when all holds are known: removes the rest. */
void parcels_sweep(void);
