/* The routes about sessions. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"
#include "core/session/create.h"

/* Limits that a session and an exec share. Linux takes 2 MiB of arguments and environment. */
#define NAME_BYTES_MAX 255
#define LABELS_BYTES_MAX (16 * KIB)
#define PATH_BYTES_MAX 4095
#define USER_BYTES_MAX 255
#define ENV_BYTES_MAX (512 * KIB)
#define SECONDS_MAX (366L * 24 * 3600)

extern const struct field session_fields[], limit_fields[], change_fields[], pause_fields[],
    fork_fields[];

route_handler create_session, list_sessions, get_session, change_session, delete_session, get_usage,
    get_readings, get_console, pause_session, resume_session, restart_session, fork_session;

json_t *problem_from_creation(const struct creation *result);
/* Returns false, having refused `what`, unless the request's session can be captured. */
bool require_capture(struct request *request, const char *what);
