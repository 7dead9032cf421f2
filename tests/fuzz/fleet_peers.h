/* etcd and the other hosts, on loopback. They are honest, but for the lies that they are given. */
#pragma once

#include "support.h"

#define ETCD_PORT 2379
#define HOSTS_PORT 7411

/* They are served by the poller. */
void fleet_peers_start(void);
bool fleet_peers_have_served(void);
/* For the next call that has `subject` in its path or in its keys. An empty reply hangs up, one
 * that begins with "HTTP" goes as it is, and any other is the body of a 200. */
void fleet_peers_lie(const char *subject, struct input reply);
/* On each connection whose last call had that subject: a watch, a stream or a tunnel. An empty text
 * hangs up. */
void fleet_peers_send(const char *subject, struct input text);
/* Forgets the lies, and hangs up where one was told. Returns whether etcd has told any. */
bool fleet_peers_repent(void);
