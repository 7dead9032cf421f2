/* What the daemon and `mayfly backup` must agree on.
 *
 * A backup keeps what it has yet to copy from being removed, by an exclusive flock on a folder.
 * Whoever removes something first takes a shared one:
 *
 *   an artifact          on ARTIFACTS_DIR, and waits. A backup holds it throughout
 *   a chunk              on the store's folder, and gives up until its next round. Likewise
 *   a manifest or a key  on DRAFTS_FOLDER, and waits. A backup holds it only while it opens those
 */
#pragma once

#define DATABASE_FILE "mayfly.db"
#define SEALING_KEY_FILE "secrets.key"
#define MASTER_KEY_FILE "master.key"
#define ADMIN_TOKEN_FILE "admin.token"
#define STORE_USER_FILE "store-user"
/* Unless the config names another. */
#define STORE_DIR "snapshots"

/* In a store that is a folder. */
#define DRAFTS_FOLDER "drafts"
