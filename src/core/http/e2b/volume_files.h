/* The files in a volume. The host parses no file system, so a guest does the work: the volume's
 * writer, or else a session that is started for it and ends when it is idle. */
#pragma once

#include "core/http/server/route.h"

extern const struct field e2b_attribute_fields[];

route_handler e2b_volume_read, e2b_volume_write, e2b_volume_stat, e2b_volume_change,
    e2b_volume_remove, e2b_volume_list, e2b_volume_make_folder;
