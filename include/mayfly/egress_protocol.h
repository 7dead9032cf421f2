/* What the core says to a gateway, to the connector and to the broker: packets of JSON, which
 * docs/internals/protocols.md lists. The core trusts none of the three. */
#pragma once

/* A gateway outlives the core that started it, and says its version when the next one connects. */
#define GATEWAY_PROTOCOL_VERSION 1

/* The descriptors that a gateway is started with. */
#define GATEWAY_TCP_FD 3
#define GATEWAY_CONTROL_FD 4
#define GATEWAY_DNS_FD 5
/* Each service finds its socket to the core here. */
#define SERVICE_SOCKET_FD 3

#define GATEWAY_CONNECTIONS_MAX 1024
/* That a session may have connected to, in all its life. */
#define DESTINATIONS_MAX 1000
/* Of a packet to the core. */
#define REPORT_BYTES_MAX 2048

#define SECRETS_MAX 64
#define SECRET_BYTES_MAX 8192

#define BROKER_BODY_MAX ((size_t)16 * 1024 * 1024)
#define BROKER_CALL_TIMEOUT_S 300
