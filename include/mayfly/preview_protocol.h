/* What the core and the preview proxy agree on. docs/internals/protocols.md has the rest. */
#pragma once

/* The proxy asks the core for a tunnel with GET PREVIEW_ROUTE/SESSION/PORT, and with what its
 * visitor has shown after one of these schemes in the header Authorization. */
#define PREVIEW_ROUTE "/preview"
#define PREVIEW_SCHEME "Preview "
#define PREVIEW_E2B_SCHEME "E2B "

/* Of the query, the cookie and the header that can carry a preview's secret. */
#define PREVIEW_SECRET_NAME "mayfly_preview"
#define PREVIEW_SECRET_HEADER "Mayfly-Preview"

/* E2B's SDKs reach a sandbox's own routes under the names of these ports. */
/* Some of E2B's SDKs take only a key of this and hex digits. So any token may be given in hex,
 * after it. */
#define E2B_KEY_PREFIX "e2b_"
#define E2B_COMMANDS_PORT 49983
#define E2B_INTERPRETER_PORT 49999
#define E2B_SESSION_HEADER "E2b-Sandbox-Id"
#define E2B_PORT_HEADER "E2b-Sandbox-Port"
#define E2B_TRAFFIC_HEADER "E2B-Traffic-Access-Token"
