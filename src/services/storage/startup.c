#include "services/storage/startup.h"

#include <fcntl.h>
#include <sys/file.h>

#include "lib/allocate.h"
#include "lib/io.h"
#include "lib/json.h"
#include "lib/random.h"
#include "lib/text.h"
#include "mayfly/state_folder.h"
#include "services/storage/credentials.h"
#include "services/storage/local.h"
#include "services/storage/master_keys.h"
#include "services/storage/s3.h"

static const char *keep(const json_t *settings, const char *name) {
    return copy_string(json_get_string(settings, name) ?: "");
}

static int adopt_keys(const char *path, struct failure *failure) {
    struct master_keys keys;
    if (master_keys_read(path, &keys, failure) < 0)
        return failure->error;
    master_keys_adopt(&keys);
    return 0;
}

int startup_read(const json_t *settings, struct failure *failure) {
    const char *credentials = json_get_string(settings, "s3_credentials") ?: "",
               *master_key = json_get_string(settings, "master_key") ?: "";
    store_location =
        (struct store_location){keep(settings, "dir"), keep(settings, "s3_url"),
                                keep(settings, "s3_region"), keep(settings, "s3_ca_file")};
    const char *url = store_location.s3_url;
    if (*url && *store_location.dir)
        return fail(failure, -EINVAL, "[snapshots] s3_url: it takes the place of dir");
    if (*url && (s3_check_url(url, failure) < 0 ||
                 (*credentials && credentials_use_file(credentials, failure) < 0)))
        return failure->error;
    return *master_key ? adopt_keys(master_key, failure) : 0;
}

int startup_use_own_key(struct failure *failure) {
    return master_keys_make_own(failure) ?: adopt_keys("", failure);
}

/* Each service takes the marks of an earlier one for dead, so two must never overlap. */
int startup_open_store(struct failure *failure) {
    static char user[13];
    if (read_text(AT_FDCWD, STORE_USER_FILE, user, sizeof user) < 0 ||
        strlen(user) < sizeof user - 1) {
        random_id(user, sizeof user);
        int result = replace_file(STORE_USER_FILE, user, strlen(user), 0600);
        if (result < 0)
            return fail_because(failure, result, "cannot write " STORE_USER_FILE);
    }
    /* Never closed: it holds the lock. */
    if (flock(open(STORE_USER_FILE, O_RDONLY | O_CLOEXEC), LOCK_EX) < 0)
        return fail_errno(failure, "cannot lock " STORE_USER_FILE);
    objects_use(*store_location.s3_url ? s3_start(failure) : local_start(user, failure), user);
    return objects() ? 0 : failure->error;
}
