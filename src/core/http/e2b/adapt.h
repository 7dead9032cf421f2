/* What the E2B routes share. Each function that returns false has sent the refusal. */
#pragma once

#include "core/http/server/request.h"

/* The SDKs turn features on by the version of E2B's own agent. */
#define ENVD_VERSION "0.6.4"
/* The tag that a template's name alone means. Its version is the image's current one. */
#define DEFAULT_TAG "default"
#define E2B_PAGE_MAX 100
#define E2B_LOST_OUTPUT "\nmayfly: some output is left out here\n"

/* Takes the reference to `body`, which from now on stands for the request's. */
void e2b_replace_body(struct request *request, json_t *body);

/* For the diverted reply of a Connect call that has nothing to say. */
void e2b_reply_nothing(struct request *request, json_t *result);

/* Adds the "user" that the query or Basic authentication names, if any. */
bool e2b_add_user(struct request *request, json_t *operation);
/* The token's only tenant, or for an admin the default one; and acts for it. NULL on refusal. */
struct tenant *e2b_tenant(struct request *request);
/* The same, for our own routes under a tenant: puts its name before the path's one parameter. */
bool e2b_name_tenant(struct request *request);
/* Whether commands start from their user's home, and not from a template's working folder. */
bool e2b_starts_from_home(const struct session *session);
