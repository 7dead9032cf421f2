#include "services/storage/objects.h"

#include <fcntl.h>

#include "lib/io.h"
#include "lib/text.h"
#include "services/storage/local.h"
#include "services/storage/s3.h"
#include "services/storage/settings.h"

#define USER_FILE "store-user"

static const struct object_store *chosen;
static char user[13];

int objects_start(struct failure *failure) {
    if (read_text(AT_FDCWD, USER_FILE, user, sizeof user) < 0 || strlen(user) < sizeof user - 1) {
        random_id(user, sizeof user);
        int result = replace_file(USER_FILE, user, strlen(user), 0600);
        if (result < 0)
            return fail_because(failure, result, "cannot write " USER_FILE);
    }
    struct store_secrets secrets;
    store_secrets(&secrets);
    if (store_add_own_key(&secrets, true, failure) < 0)
        return failure->error;
    store_adopt(store_settings(), &secrets);
    chosen = *store_settings()->s3_url ? s3_start(failure) : local_start(user, failure);
    return chosen ? 0 : failure->error;
}

const struct object_store *objects(void) {
    return chosen;
}

const char *objects_user(void) {
    return user;
}
