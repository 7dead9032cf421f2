#include "core/session/network/traffic.h"

#include <stdio.h>

#include "lib/json.h"

const char *const traffic_counters[TRAFFIC_COUNTERS] = {"connections", "egress_bytes",
                                                        "download_bytes"};

struct destination_text destination_of(const char *host, unsigned port) {
    struct destination_text destination;
    snprintf(destination.text, sizeof destination.text, port ? "%s:%u" : "%s", host, port);
    return destination;
}

json_t *traffic_counts_of(const json_t *entry) {
    json_t *counts = json_pack("{s:o}", "refusals",
                               json_copy(json_object_get(entry, "refusals")) ?: json_object());
    for (size_t i = 0; i < TRAFFIC_COUNTERS; i++)
        json_object_set_new(counts, traffic_counters[i],
                            json_integer(json_get_integer(entry, traffic_counters[i])));
    return counts;
}

void traffic_load(struct traffic *traffic, json_t *destinations) {
    const char *key;
    json_t *entry;
    traffic->destinations = json_incref(destinations);
    traffic->unaudited = json_object();
    json_object_foreach (destinations, key, entry) {
        AUTO_JSON json_t *counts = traffic_counts_of(entry);
        traffic->allowed_count += json_get_bool(entry, "is_allowed");
        traffic->egress_bytes += json_get_integer(entry, "egress_bytes");
        traffic->download_bytes += json_get_integer(entry, "download_bytes");
        if (!json_equal(counts, json_object_get(entry, "audited")))
            json_object_set(traffic->unaudited, key, entry);
    }
}

void traffic_free(struct traffic *traffic) {
    timer_stop(&traffic->timer);
    json_decref(traffic->destinations);
    json_decref(traffic->unaudited);
    json_decref(traffic->closed);
}

json_t *traffic_identify(const char *key, const json_t *entry) {
    return json_pack("{s:s, s:O*, s:O*}", "destination", key, "host",
                     json_object_get(entry, "host"), "address", json_object_get(entry, "address"));
}

json_t *traffic_describe(const struct traffic *traffic) {
    json_t *list = json_array(), *entry;
    const char *key;
    json_object_foreach (traffic->destinations, key, entry) {
        json_t *item = traffic_identify(key, entry);
        json_object_update_new(item, traffic_counts_of(entry));
        json_array_append_new(list, item);
    }
    return list;
}

json_t *traffic_entry(struct traffic *traffic, const char *key, const char *host, unsigned port) {
    traffic->destinations = traffic->destinations ?: json_object();
    traffic->unaudited = traffic->unaudited ?: json_object();
    json_t *entry = json_object_get(traffic->destinations, key);
    if (!entry)
        json_object_set_new(
            traffic->destinations, key,
            entry = json_pack("{s:s*, s:i, s:{}}", "host", host, "port", port, "refusals"));
    return entry;
}

bool traffic_is_allowed(const struct traffic *traffic, const char *host, unsigned port) {
    return json_get_bool(json_object_get(traffic->destinations, destination_of(host, port).text),
                         "is_allowed");
}

void traffic_note_allowed(struct traffic *traffic, const char *host, unsigned port,
                          const char *address) {
    json_t *entry = traffic_entry(traffic, destination_of(host, port).text, host, port);
    traffic->allowed_count += !json_get_bool(entry, "is_allowed");
    if (address)
        json_object_del(traffic->closed, destination_of(host, port).text);
    json_object_set_new(entry, "is_allowed", json_true());
    json_object_set_new(entry, "address", json_string(address));
}

int64_t traffic_count_elsewhere(const struct traffic *traffic, const char *counter) {
    int64_t count = 0;
    const char *key;
    json_t *entry;
    json_object_foreach (traffic->destinations, key, entry)
        count += json_get_integer(
            json_object_get(entry, "host") ? json_object_get(entry, "earlier") : entry, counter);
    return count;
}

void traffic_note_new_gateway(struct traffic *traffic) {
    const char *key;
    json_t *entry;
    json_object_foreach (traffic->destinations, key, entry)
        json_object_set_new(entry, "earlier", traffic_counts_of(entry));
}
