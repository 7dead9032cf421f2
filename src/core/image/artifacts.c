#include "core/image/artifacts.h"

#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"

/* So that any JSON library keeps an id whole. */
#define ID_BITS 52

struct parcel {
    struct link link;
    uint64_t id, holds;
    struct image *image;
};

static struct link parcels = LIST_INITIALIZER(parcels);

struct parcel_path parcel_path(uint64_t id) {
    struct parcel_path path;
    snprintf(path.text, sizeof path.text, PARCELS_DIR "/%lu", id);
    return path;
}

struct parcel_name parcel_name(uint64_t id) {
    struct parcel_name name;
    snprintf(name.text, sizeof name.text, "%lu", id);
    return name;
}

json_t *parcels_held(void) {
    json_t *names = json_object();
    LIST_FOR_EACH (struct parcel, parcel, &parcels, link)
        json_object_set_new(names, parcel_name(parcel->id).text, json_integer(0));
    return names;
}

static struct parcel *find(uint64_t id) {
    LIST_FOR_EACH (struct parcel, parcel, &parcels, link)
        if (parcel->id == id)
            return parcel;
    return NULL;
}

uint64_t parcel_new(void) {
    uint64_t id;
    random_bytes(&id, sizeof id);
    id = id >> (64 - ID_BITS) | 1;
    parcel_hold(id);
    return id;
}

void parcel_hold(uint64_t id) {
    struct parcel *parcel = id ? find(id) : NULL;
    if (id && !parcel) {
        parcel = NEW(struct parcel);
        parcel->id = id;
        list_append(&parcels, &parcel->link);
    }
    if (parcel)
        parcel->holds++;
}

bool parcel_is_in_use(uint64_t id) {
    const struct parcel *parcel = find(id);
    return parcel && parcel->holds > 1;
}

/* What is left is swept at the next start. */
static void on_removed(void *userdata, int error, int unused) {
}

void parcel_remove_files(uint64_t id) {
    launcher_ask(&(struct launcher_request){LAUNCHER_REMOVE_PARCEL, .parcel = id}, -1, on_removed,
                 NULL);
}

void parcel_release(uint64_t id) {
    struct parcel *parcel = id ? find(id) : NULL;
    if (!parcel || --parcel->holds > 0)
        return;
    if (parcel->image)
        image_close(parcel->image);
    parcel_remove_files(id);
    list_remove(&parcel->link);
    free(parcel);
}

void parcel_release_image(struct image *image) {
    find(image->id)->image = image;
    parcel_release(image->id);
}

static void for_each_of(const json_t *settings, void (*visit)(uint64_t id)) {
    const json_t *volumes = json_object_get(settings, "volumes");
    visit(json_get_integer(settings, "image_id"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        visit(json_get_integer(json_array_get(volumes, i), "id"));
}

void parcels_hold_for(const json_t *settings) {
    for_each_of(settings, parcel_hold);
}

void parcels_release_for(const json_t *settings) {
    for_each_of(settings, parcel_release);
}

void parcels_sweep(void) {
    AUTO_CLOSEDIR DIR *folder = opendir(PARCELS_DIR);
    uint64_t id;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (parse_number(entry->d_name, 10, &id) && !find(id))
            parcel_remove_files(id);
}
