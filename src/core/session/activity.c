#include "core/session/activity.h"

#define BUSY_PART 20
#define GROWTH_MIN (256 * KIB)

void activity_note(struct activity *activity, uint64_t now, const struct usage *usage,
                   bool has_operation) {
    bool is_growing = usage->memory_bytes >= activity->low_bytes + GROWTH_MIN;
    bool is_busy = usage->cpu_time - activity->cpu_time > (now - activity->sampled_at) / BUSY_PART;
    *activity = (struct activity){
        .sampled_at = now,
        .cpu_time = usage->cpu_time,
        .memory_bytes = usage->memory_bytes,
        .busy_at = is_busy || is_growing ? now : activity->busy_at,
        .grew_at = is_growing ? now : activity->grew_at,
        .stopped_at = activity->stopped_at,
        .low_bytes =
            is_growing ? usage->memory_bytes : MIN(activity->low_bytes, usage->memory_bytes),
        .growths_in_operation = has_operation ? activity->growths_in_operation + is_growing : 0,
    };
}
