#include "core/session/description.h"

json_t *session_describe(const struct session *session) {
    json_t *description =
        json_pack("{s:s, s:s}", "id", session->id, "state", session_states[session->state].name);
    json_object_update(description, session->settings);
    json_object_set_new(description, "created_at", json_string(format_time(session->created).text));
    json_object_set_new(description, "expires_at", json_string(format_time(session->expires).text));
    if (session_is_paused(session))
        json_object_update_new(description, json_pack("{s:s, s:s, s:b}", "paused_by",
                                                      pauser_names[session->paused_by], "paused_at",
                                                      format_time(session->paused_at).text,
                                                      "stored", *session->stored_as != '\0'));
    if (!session_is_live(session)) {
        json_object_set_new(description, "reason", json_string(end_reason_names[session->reason]));
        json_object_set_new(description, "cause", json_string(session_end_cause(session)));
        json_object_set_new(description, "ended_at", json_string(format_time(session->ended).text));
    }
    return description;
}

json_t *session_describe_usage(const struct session *session) {
    const struct usage *usage = &session->usage;
    const struct traffic *traffic = &session->network.traffic;
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:I, s:o}", "cpu_ms",
        (json_int_t)((usage->cpu_time - session->cpu_before) / MILLISECOND), "peak_memory_bytes",
        (json_int_t)usage->peak_memory_bytes, "disk_bytes", (json_int_t)usage->disk_bytes,
        "egress_bytes", (json_int_t)traffic->egress_bytes, "download_bytes",
        (json_int_t)traffic->download_bytes, "destinations", traffic_describe(traffic));
}

const char *session_end_cause(const struct session *session) {
    return session->reason == END_QUOTA || session->reason == END_STORE_FAILED
               ? json_get_string(session->end_details, "cause")
               : NULL;
}

json_t *session_header(const struct session *session, json_t *committed, uint64_t expires,
                       json_t *summary) {
    json_t *header =
        json_pack("{s:I, s:o*, s:O, s:O*}", "expires_us", (json_int_t)expires, "summary", summary,
                  "settings", committed ?: session->settings, "needs", session->host_class);
    json_object_update_new(header, network_describe(&session->network));
    return header;
}
