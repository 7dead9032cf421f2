/* The core's side of the preview proxy: it gives that its settings, and connections to this server.
 */
#pragma once

#include "core/session/previews.h"

/* Checks the settings. Gives the texts of the proxy's "certificates" and "key", if it has TLS. NULL
 * on failure. This blocks. */
json_t *proxy_files_read(const struct preview_settings *settings, struct failure *failure);
/* Takes the reference. */
void proxy_files_adopt(json_t *files);

/* Takes the listener. */
void proxy_start(int listener);
