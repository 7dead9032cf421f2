/* What the core asks of mayfly-outbound, which docs/internals/protocols.md lists. It sends the
 * service a socket, and on that one job in the form of lib/rpc.h. The answer is one packet of JSON.
 * Both programs start together from one installation, so the format needs no version. */
#pragma once

/* No job lasts longer. */
#define OUTBOUND_TIMEOUT_S 45

#define JWT_BYTES_MAX 16384
/* Of an identity's subject and name; and how many tenants it may have. */
#define IDENTITY_TEXT_MAX 256
#define IDENTITY_TENANTS_MAX 1000
