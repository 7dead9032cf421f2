/* The session's user, working folder and environment. They are kept here, not on the host, and
 * fill in whatever an operation leaves out. */
#pragma once

#include "lib/account.h"
#include "lib/json.h"

/* What the network puts in this variable is kept beside what the session does. */
#define JAVA_OPTIONS "JAVA_TOOL_OPTIONS"

int settings_adopt(json_t *request, struct failure *failure);
int settings_make_cwd(struct failure *failure);
/* One that the image or the session sets, or NULL. */
const char *settings_variable(const char *name);

/* Replaces the variables that lie under the session's own. */
void settings_set_network_environment(json_t *env);

int settings_account(const json_t *request, struct account *ret_account, struct failure *failure);
/* A path to free. A relative one in the request starts from the session's; or with "from_home",
 * as in settings_from_home. */
char *settings_cwd(const json_t *request, const struct account *account);
/* A path to free. A relative one, which may begin with ~, starts from the user's home; or if there
 * is none, from the session's folder. */
char *settings_from_home(const char *path, const struct account *account);
/* An object of strings. */
json_t *settings_environment(const json_t *request, const struct account *account);
