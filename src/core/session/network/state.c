#include "core/session/network/state.h"

#include "lib/io.h"
#include "lib/json.h"
#include "lib/random.h"
#include "lib/text.h"

void network_set_authority(struct network *network, const char *seed) {
    struct digest bytes;
    if (!seed || !parse_hex(seed, &bytes, sizeof bytes))
        random_bytes(&bytes, sizeof bytes);
    network->authority = format_digest(bytes);
}

json_t *network_describe(const struct network *network) {
    return json_pack("{s:s, s:b, s:o*}", "authority", network->authority.text, "has_link",
                     network->has_link, "names", json_copy(network->names));
}

void network_load(struct network *network, const json_t *header) {
    network_set_authority(network, json_get_string(header, "authority"));
    network->has_link = json_get_bool(header, "has_link");
    json_decref(network->names);
    network->names = json_deep_copy(json_object_get(header, "names"));
}
