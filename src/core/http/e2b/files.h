/* E2B's file calls. A relative path starts from the user's home. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_path_fields[], e2b_move_fields[];

route_handler e2b_read_file, e2b_write_files, e2b_stat, e2b_list_folder, e2b_make_folder,
    e2b_remove, e2b_move, e2b_watch, e2b_create_watcher, e2b_get_watcher_events, e2b_remove_watcher;

void e2b_append_change(struct request *request, uint64_t sequence, const json_t *change,
                       struct buffer *text);

/* The agent's request, with the path and the user; or NULL, having refused. */
json_t *e2b_file_operation(struct request *request, const char *name, const char *path);
/* From the agent's entry, of which nothing passes unread. */
json_t *e2b_describe_entry(const json_t *told);

struct entry_format {
    const char *opening, *closing;
    json_t *(*describe)(const json_t *told);
};

/* Answers with all the entries that the operation gives, in constant memory. */
void e2b_stream_entries(struct request *request, json_t *operation,
                        const struct entry_format *format);
