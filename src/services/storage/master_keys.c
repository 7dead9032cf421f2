#include "services/storage/master_keys.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"
#include "mayfly/state_folder.h"

#define FILE_BYTES_MAX (64 * KIB)
#define BLANKS " \t\r"

static struct master_keys current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void master_keys_adopt(const struct master_keys *keys) {
    pthread_mutex_lock(&lock);
    current = *keys;
    pthread_mutex_unlock(&lock);
}

void master_keys_get(struct master_keys *ret_keys) {
    pthread_mutex_lock(&lock);
    *ret_keys = current;
    pthread_mutex_unlock(&lock);
}

/* All that is stored is lost with it, so its name must reach the disk too. */
static int make_key(void) {
    struct digest key;
    random_bytes(&key, sizeof key);
    struct digest_text line = format_digest(key);
    line.text[sizeof line.text - 1] = '\n';
    unlink(MASTER_KEY_FILE ".new"); /* which the core may own */
    int result = replace_file(MASTER_KEY_FILE, line.text, sizeof line.text, 0600);
    AUTO_CLOSE int folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(folder);
    return result;
}

/* The folder is the core's, so a link in it is not followed with root's rights. */
int master_keys_make_own(struct failure *failure) {
    int result =
        faccessat(AT_FDCWD, MASTER_KEY_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : make_key();
    AUTO_CLOSE int fd = open(MASTER_KEY_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (result == 0 && fd < 0 && errno == ELOOP)
        return fail(failure, -ELOOP,
                    MASTER_KEY_FILE " is a link. Name its file as [snapshots] master_key");
    if (result == 0 && (fd < 0 || fchown(fd, geteuid(), getegid()) < 0 || fchmod(fd, 0600) < 0))
        result = -errno;
    return result < 0 ? fail_because(failure, result, "cannot write " MASTER_KEY_FILE) : 0;
}

static int parse(const char *path, char *text, struct master_keys *keys, struct failure *failure) {
    char *rest = (char *)after_prefix(text, "\xef\xbb\xbf") ?: text;
    for (int number = 1; rest; number++) {
        char *word = strsep(&rest, "\n");
        word += strspn(word, BLANKS);
        word[strcspn(word, BLANKS "#")] = '\0';
        if (*word && (keys->count == MASTER_KEYS_MAX ||
                      !parse_hex(lower_case(word), &keys->keys[keys->count++], DIGEST_BYTES)))
            return fail(
                failure, -EINVAL,
                "%s:%d: expected one of up to %d keys, as `openssl rand -hex 32` makes them", path,
                number, MASTER_KEYS_MAX);
    }
    return keys->count > 0 ? 0 : fail(failure, -EINVAL, "%s has no key", path);
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0;
}

int master_keys_read(const char *path, struct master_keys *ret_keys, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    struct stat file = {0};
    path = *path ? path : MASTER_KEY_FILE;
    stat(path, &file);
    int result = read_file(path, FILE_BYTES_MAX, &text);
    master_keys_get(ret_keys);
    if (result == -EACCES && ret_keys->count > 0)
        return is_same_file(&file, &ret_keys->file)
                   ? 0
                   : fail(failure, result,
                          "[snapshots] master_key: only root can read %s, so a change to it takes "
                          "a restart",
                          path);
    *ret_keys = (struct master_keys){.file = file};
    return result < 0
               ? fail_because(failure, result, "[snapshots] master_key: cannot read %s", path)
               : parse(path, text.data, ret_keys, failure);
}
