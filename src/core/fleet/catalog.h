/* The shared tables, in etcd. Each host follows them into its own database, so it can serve without
 * etcd; and keeps them as they came, so it can found the fleet again if etcd has lost them. */
#pragma once

#include "core/db/shared.h"

/* Before the tables are loaded. From here on, their changes go by way of etcd. */
int catalog_load(struct failure *failure);
/* At start-up, once they are. `changed` hears of each batch of changes that has been applied. */
void catalog_start(void (*changed)(void));
/* Whether it has caught up with etcd at least once since the start. */
bool catalog_is_followed(void);

/* These two are for other hosts. Returns once the changes up to that revision are applied. */
WAITS int catalog_await(int64_t revision, struct failure *failure);
/* What shared_tell has sent. */
WAITS int catalog_take_news(const json_t *news, struct failure *failure);
