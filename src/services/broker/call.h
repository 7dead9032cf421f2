/* One guest's one call, in a process of its own: read its request, get the core's grant, call the
 * service with the credential, and pass back the response without it. */
#pragma once

/* Both sockets block. */
void call_serve(int guest, int core);
