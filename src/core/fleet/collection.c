#include "core/fleet/collection.h"

#include <sys/param.h>

#include "core/fleet/catalog.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/image/artifacts.h"
#include "core/image/image_removal.h"
#include "core/image/images.h"
#include "core/image/replication.h"

/* As keys. An artifact goes only if two rounds in a row find it unheld, since it may be in transit.
 */
static json_t *unheld;

json_t *collection_answer(void) {
    json_t *uses = artifacts_held();
    images_add_uses(uses);
    return uses;
}

WAITS static void collect(void *unused) {
    AUTO_JSON json_t *stored = replication_list();
    if (!stored)
        return;
    AUTO_JSON json_t *answers = peers_ask(NULL, PEER_ARTIFACTS, NULL), *uses = collection_answer(),
                     *before = unheld;
    const char *host, *id;
    json_t *answer, *used;
    unheld = json_object();
    json_object_foreach (answers, host, answer) {
        if (json_is_null(answer))
            return;
        json_object_foreach (answer, id, used)
            json_object_set_new(
                uses, id, json_integer(MAX(json_integer_value(used), json_get_integer(uses, id))));
    }
    for (size_t i = 0; (id = json_string_value(json_array_get(stored, i))); i++) {
        if (!json_object_get(uses, id) && json_object_get(before, id))
            replication_remove(id);
        else if (!json_object_get(uses, id))
            json_object_set_new(unheld, id, json_true());
    }
    images_collect_unused(uses);
}

void collection_run(void) {
    struct failure unused;
    if (catalog_is_followed() && membership_check(&unused) == 0 &&
        membership_is_in_charge(PEER_ARTIFACTS, NULL))
        task_start(collect, NULL);
}
