#include "services/storage/keys.h"

#include <pthread.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/storage/master_keys.h"
#include "services/storage/objects.h"

/* Over every change to a key. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static char *name_of(const char *owner) {
    return format_string(KEYS_FOLDER "/%s", owner);
}

/* Returns the index of the master key that opened it. */
static int unwrap(const char *owner, struct store_key *ret_key, struct failure *failure) {
    AUTO_FREE char *name = name_of(owner);
    AUTO_BUFFER struct buffer sealed = {0}, secret = {0};
    struct master_keys masters;
    master_keys_get(&masters);
    if (objects()->get(name, envelope_size_for(DIGEST_BYTES), &sealed, failure) < 0)
        return failure->error;
    for (size_t i = 0; i < masters.count; i++) {
        struct store_key master = store_key_of(&masters.keys[i]);
        int result = envelope_open(&master, name, &sealed, DIGEST_BYTES, &secret, failure);
        if (result == 0)
            *ret_key = store_key_of((const struct digest *)secret.data);
        if (result != -ENOKEY)
            return result ?: (int)i;
    }
    return fail(failure, -ENOKEY, "%s is under a master key that this host does not have", name);
}

static int wrap(const char *owner, const struct digest *secret, enum put_mode mode,
                struct failure *failure) {
    AUTO_FREE char *name = name_of(owner);
    AUTO_BUFFER struct buffer sealed = {0};
    struct master_keys masters;
    master_keys_get(&masters);
    struct store_key master = store_key_of(&masters.keys[0]);
    envelope_seal(&master, name, secret, sizeof *secret, &sealed);
    return objects()->put(name, &sealed, mode, failure);
}

int key_find(const char *owner, struct store_key *ret_key, struct failure *failure) {
    return unwrap(owner, ret_key, failure) < 0 ? failure->error : 0;
}

/* Another daemon may make one at the same moment, so the one that counts is read back. */
int key_find_or_make(const char *owner, struct store_key *ret_key, struct failure *failure) {
    int result = key_find(owner, ret_key, failure);
    if (result != -ENOENT)
        return result;
    struct digest secret;
    random_bytes(&secret, sizeof secret);
    pthread_mutex_lock(&lock);
    result = key_find(owner, ret_key, failure);
    if (result == -ENOENT)
        result = wrap(owner, &secret, PUT_NEW, failure);
    pthread_mutex_unlock(&lock);
    return result < 0 && result != -EEXIST ? result : key_find(owner, ret_key, failure);
}

int key_rewrap(const char *owner, struct failure *failure) {
    struct store_key key;
    int result = unwrap(owner, &key, failure);
    if (result <= 0)
        return result;
    pthread_mutex_lock(&lock);
    result = key_find(owner, &key, failure) ?: wrap(owner, &key.secret, PUT_REPLACE, failure);
    pthread_mutex_unlock(&lock);
    return result ?: 1;
}

/* Data goes only on the word of a note, and never because a key is merely missing. One that cannot
 * be opened is deleted all the same, and then its data stays. */
static int shred(const char *owner, const char *id, struct failure *failure) {
    struct store_key key = {0};
    int result = key_find(owner, &key, failure);
    /* An earlier try may have left its versions. */
    if ((result == -ENOENT && (id || !objects()->purge)) ||
        (id && result != -EHOSTUNREACH && !equal(id, key.id)))
        return 0;
    AUTO_FREE char *name = name_of(owner),
                   *note = format_string(SHREDDED_FOLDER "/%s.%s", owner, key.id);
    if (result == -EHOSTUNREACH ||
        (result == 0 && objects()->put(note, &(struct buffer){0}, PUT_REPLACE, failure) < 0))
        return failure->error;
    return (objects()->purge ?: objects()->remove)(name, failure)
               ?: objects()->flush(KEYS_FOLDER, failure);
}

int key_shred(const char *owner, const char *id, struct failure *failure) {
    pthread_mutex_lock(&lock);
    int result = shred(owner, id, failure);
    pthread_mutex_unlock(&lock);
    return result;
}
