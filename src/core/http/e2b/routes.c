#include "core/http/e2b/routes.h"

#include "core/http/e2b/adapt.h"
#include "core/http/e2b/code.h"
#include "core/http/e2b/dialects.h"
#include "core/http/e2b/files.h"
#include "core/http/e2b/network.h"
#include "core/http/e2b/processes.h"
#include "core/http/e2b/sandboxes.h"
#include "core/http/e2b/secrets.h"
#include "core/http/e2b/snapshots.h"
#include "core/http/e2b/tags.h"
#include "core/http/e2b/template_list.h"
#include "core/http/e2b/templates.h"
#include "core/http/e2b/volume_files.h"
#include "core/http/e2b/volumes.h"
#include "core/http/fleet/gather.h"
#include "core/http/server/problem.h"
#include "core/http/v1/contexts.h"
#include "core/http/v1/execs.h"
#include "core/http/v1/sessions.h"

#define SANDBOX "/sandboxes/{id}"
#define TEMPLATE "/templates/{template}"
#define CONTENT "/volumecontent/{volume}"
#define NEW_ENTRY " path uid gid mode force "
#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"
// NOLINTBEGIN(bugprone-macro-parentheses): they are designators.
#define API .dialect = &e2b_api
#define OWN .names_tenant = true, API
#define VOLUME .names_tenant = true, .dialect = &e2b_volume
#define PLAIN .dialect = &e2b_plain
#define UNARY .dialect = &e2b_unary
#define STREAM .dialect = &e2b_stream
// NOLINTEND(bugprone-macro-parentheses)
#define LIST \
    .query = " metadata state startedAfter template order limit nextToken ", .names_tenant = true
#define CREATE .fields = e2b_create_fields, .names_tenant = true, .creates = true
/* The interpreter's calls can say where they come from. */
#define SOURCE " source "
#define FILE_QUERY " path username signature signature_expiration "

static const struct gathering_style e2b_gathering = {.page_max = E2B_PAGE_MAX};

static void refuse_procedure(struct request *request) {
    refuse(request, NOT_SUPPORTED, "mayfly does not serve the call %.80s", request->parameters[1]);
}

const struct route e2b_routes[] = {
    {"POST", "/sandboxes", e2b_create, CREATE, API},
    {"POST", "/v2/sandboxes", e2b_create, CREATE, API},
    {"GET", "/sandboxes", e2b_list, LIST, .gathers = &e2b_gathering, API},
    {"GET", "/v2/sandboxes", e2b_list, LIST, .gathers = &e2b_gathering, API},
    {"GET", SANDBOX, e2b_get, LIVE_SESSION, API},
    {"DELETE", SANDBOX, delete_session, LIVE_SESSION, API},
    {"POST", SANDBOX "/connect", e2b_connect, LIVE_SESSION, .fields = e2b_timing_fields, API},
    {"POST", "/v2" SANDBOX "/connect", e2b_connect, LIVE_SESSION, .fields = e2b_timing_fields, API},
    {"POST", SANDBOX "/resume", e2b_connect, LIVE_SESSION, .fields = e2b_timing_fields, API},
    {"POST", SANDBOX "/timeout", e2b_set_timeout, LIVE_SESSION, .fields = e2b_timing_fields, API},
    {"PUT", SANDBOX "/paused-retention", e2b_set_retention, LIVE_SESSION,
     .fields = e2b_timing_fields, API},
    {"POST", SANDBOX "/pause", e2b_pause, LIVE_SESSION, .fields = e2b_timing_fields, API},
    {"POST", SANDBOX "/fork", e2b_fork, LIVE_SESSION, .fields = e2b_fork_fields, API},
    {"GET", SANDBOX "/metrics", e2b_get_metrics, LIVE_SESSION, " start end ", API},
    {"PUT", SANDBOX "/network", e2b_put_network, LIVE_SESSION, .fields = e2b_network_fields, API},
    {"POST", SANDBOX "/snapshots", e2b_take_snapshot, LIVE_SESSION, .fields = e2b_snapshot_fields,
     API},
    {"GET", "/snapshots", e2b_list_snapshots, .query = " sandboxID name limit nextToken ",
     .names_tenant = true, API},
    {"POST", "/templates/tags", e2b_post_tags, .fields = e2b_tag_fields, OWN},
    {"DELETE", "/templates/tags", e2b_delete_tags, .fields = e2b_tag_fields, OWN},
    {"DELETE", TEMPLATE, e2b_delete_template, OWN},
    {"GET", "/v2/templates", e2b_list_templates, .query = " limit nextToken ", OWN},
    {"GET", "/v2" TEMPLATE, e2b_get_template, OWN},
    {"GET", "/templates/aliases/{template}", e2b_find_template, .names_tenant = true, API},
    {"POST", "/v3/templates", e2b_request_build, .fields = e2b_template_fields, .creates = true,
     OWN},
    {"GET", TEMPLATE "/files/{hash}", e2b_get_upload_url, OWN},
    {"PUT", TEMPLATE "/uploads/{hash}", e2b_upload_files, .query = " signature ",
     .streams_body = true, .names_tenant = true, .follows_import = true, .dialect = &e2b_upload},
    {"POST", "/v2" TEMPLATE "/builds/{build}", e2b_start_build, .fields = e2b_build_fields,
     .follows_import = true, OWN},
    {"GET", TEMPLATE "/builds/{build}/status", e2b_get_build, .query = " logsOffset limit level ",
     .follows_import = true, OWN},
    {"GET", TEMPLATE "/builds", e2b_list_builds, .query = " limit nextToken statuses tags ", OWN},
    {"GET", TEMPLATE "/tags", e2b_list_tags, OWN},
    {"POST", "/volumes", e2b_create_volume, .fields = e2b_volume_fields, OWN},
    {"GET", "/volumes", e2b_list_volumes, OWN},
    {"GET", "/volumes/{volume}", e2b_get_volume, OWN},
    {"DELETE", "/volumes/{volume}", e2b_delete_volume, OWN},
    {"POST", "/secrets", e2b_create_secret, .fields = e2b_secret_fields, OWN},
    {"GET", "/secrets", e2b_list_secrets, .query = " limit nextToken ", OWN},
    {"GET", "/secrets/{secret}", e2b_get_secret, OWN},
    {"POST", "/secrets/{secret}", e2b_update_secret, .fields = e2b_secret_fields, OWN},
    {"DELETE", "/secrets/{secret}", e2b_delete_secret, OWN},

    {"GET", CONTENT "/file", e2b_volume_read, .query = " path ", VOLUME},
    {"PUT", CONTENT "/file", e2b_volume_write, .query = NEW_ENTRY, .streams_body = true, VOLUME},
    {"GET", CONTENT "/dir", e2b_volume_list, .query = " path depth ", VOLUME},
    {"POST", CONTENT "/dir", e2b_volume_make_folder, .query = NEW_ENTRY, VOLUME},
    {"GET", CONTENT "/path", e2b_volume_stat, .query = " path ", VOLUME},
    {"PATCH", CONTENT "/path", e2b_volume_change, .query = " path ", .fields = e2b_attribute_fields,
     VOLUME},
    {"DELETE", CONTENT "/path", e2b_volume_remove, .query = " path ", VOLUME},

    {"GET", "/health", e2b_get_health, LIVE_SESSION, PLAIN},
    {"GET", "/files", e2b_read_file, AWAKE_SESSION, FILE_QUERY, PLAIN},
    {"POST", "/files", e2b_write_files, AWAKE_SESSION, FILE_QUERY, .streams_body = true, PLAIN},
    {"POST", FILESYSTEM "Stat", e2b_stat, AWAKE_SESSION, .fields = e2b_path_fields, UNARY},
    {"POST", FILESYSTEM "ListDir", e2b_list_folder, AWAKE_SESSION, .fields = e2b_path_fields,
     UNARY},
    {"POST", FILESYSTEM "MakeDir", e2b_make_folder, AWAKE_SESSION, .fields = e2b_path_fields,
     UNARY},
    {"POST", FILESYSTEM "Remove", e2b_remove, AWAKE_SESSION, .fields = e2b_path_fields, UNARY},
    {"POST", FILESYSTEM "Move", e2b_move, AWAKE_SESSION, .fields = e2b_move_fields, UNARY},
    {"POST", FILESYSTEM "WatchDir", e2b_watch, AWAKE_SESSION, .fields = e2b_path_fields, STREAM},
    {"POST", FILESYSTEM "CreateWatcher", e2b_create_watcher, AWAKE_SESSION,
     .fields = e2b_path_fields, UNARY},
    {"POST", FILESYSTEM "GetWatcherEvents", e2b_get_watcher_events, AWAKE_SESSION,
     .fields = e2b_path_fields, UNARY},
    {"POST", FILESYSTEM "RemoveWatcher", e2b_remove_watcher, AWAKE_SESSION,
     .fields = e2b_path_fields, UNARY},
    {ANY_METHOD, FILESYSTEM "{call}", refuse_procedure, UNARY},

    {"POST", PROCESS "Start", e2b_start, AWAKE_SESSION, .fields = e2b_start_fields,
     .body_max = EXEC_BODY_MAX, STREAM},
    {"POST", PROCESS "Connect", e2b_attach, AWAKE_SESSION, .fields = e2b_process_fields, STREAM},
    {"POST", PROCESS "List", e2b_list_processes, AWAKE_SESSION, UNARY},
    {"POST", PROCESS "SendInput", e2b_send_input, AWAKE_SESSION, .fields = e2b_process_fields,
     .body_max = EXEC_BODY_MAX, UNARY},
    {"POST", PROCESS "StreamInput", e2b_stream_input, AWAKE_SESSION, .streams_body = true, STREAM},
    {"POST", PROCESS "CloseStdin", e2b_close_input, AWAKE_SESSION, .fields = e2b_process_fields,
     UNARY},
    {"POST", PROCESS "SendSignal", e2b_send_signal, AWAKE_SESSION, .fields = e2b_process_fields,
     UNARY},
    {"POST", PROCESS "Update", e2b_resize, AWAKE_SESSION, .fields = e2b_process_fields, UNARY},
    {ANY_METHOD, PROCESS "{call}", refuse_procedure, UNARY},

    {"POST", "/execute", e2b_run_code, AWAKE_SESSION, SOURCE, .fields = e2b_cell_fields,
     .body_max = EXEC_BODY_MAX, .dialect = &e2b_cells},
    {"POST", "/contexts", e2b_open_context, AWAKE_SESSION, SOURCE, .fields = e2b_context_fields,
     PLAIN},
    {"GET", "/contexts", e2b_list_contexts, AWAKE_SESSION, SOURCE, PLAIN},
    {"DELETE", "/contexts/{context}", end_context, AWAKE_SESSION, SOURCE, PLAIN},
    {"POST", "/contexts/{context}/restart", end_context, AWAKE_SESSION, SOURCE, PLAIN},
    {0},
};
