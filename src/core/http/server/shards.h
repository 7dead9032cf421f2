/* Accepts connections, and spreads them over several of libmicrohttpd's daemons, all driven from
 * the event loop. To resume one connection, a daemon walks all that it has suspended. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#include "lib/failure.h"

/* Starts a daemon on epoll, with no thread or listener, and with `options` among its own. */
typedef struct MHD_Daemon *daemon_maker(const struct MHD_OptionItem *options, bool is_local);

int shards_start(int listener, unsigned max_connections, daemon_maker *make,
                 struct failure *failure);
/* Without a thread of its own, a daemon does not wake itself when a connection has work again. */
void shard_wake(struct MHD_Connection *connection);
/* When no more can be taken, the connection that has been without work for longest makes room. */
void shard_note_work(struct MHD_Connection *connection, bool has_work);

/* Takes a connection from the preview proxy, which has no TLS. Returns false if those have their
 * share already. */
bool shards_add_preview(int socket);
bool shard_is_for_previews(struct MHD_Connection *connection);
