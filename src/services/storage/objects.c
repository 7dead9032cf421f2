#include "services/storage/objects.h"

#include "lib/json.h"

struct store_location store_location = {"", "", "", ""};

static const struct object_store *chosen;
static const char *user;

void objects_use(const struct object_store *store, const char *name) {
    chosen = store;
    user = name;
}

const struct object_store *objects(void) {
    return chosen;
}

const char *objects_user(void) {
    return user;
}

static void note_name(void *names, const char *name, uint64_t size) {
    json_array_append_new(names, json_repaired_string(name));
}

json_t *objects_list(const char *folder, struct failure *failure) {
    AUTO_JSON json_t *names = json_array();
    return chosen->list(folder, note_name, names, failure) < 0 ? NULL : json_incref(names);
}
