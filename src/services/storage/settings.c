#include "services/storage/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "services/storage/s3.h"

#define FILE_BYTES_MAX (64 * KIB)
#define OWN_KEY "master.key"
#define BLANKS " \t\r"

static const struct store_settings *current;
static struct store_secrets current_secrets;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static char *read_lines(const char *key, const char *path, struct buffer *text,
                        struct failure *failure) {
    int result = read_file(path, FILE_BYTES_MAX, text);
    if (result < 0)
        fail_because(failure, result, "[snapshots] %s: cannot read %s", key, path);
    return result < 0 ? NULL : (char *)after_prefix(text->data, "\xef\xbb\xbf") ?: text->data;
}

static int read_master_keys(const char *path, struct store_secrets *secrets,
                            struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    char *rest = read_lines("master_key", path, &text, failure);
    if (!rest)
        return failure->error;
    for (int number = 1; rest; number++) {
        char *word = strsep(&rest, "\n");
        word += strspn(word, BLANKS);
        word[strcspn(word, BLANKS "#")] = '\0';
        if (*word && (secrets->master_key_count == MASTER_KEYS_MAX ||
                      !parse_hex(lower_case(word),
                                 &secrets->master_keys[secrets->master_key_count++], DIGEST_BYTES)))
            return fail(
                failure, -EINVAL,
                "%s:%d: expected one of up to %d keys, as `openssl rand -hex 32` makes them", path,
                number, MASTER_KEYS_MAX);
    }
    return secrets->master_key_count > 0 ? 0 : fail(failure, -EINVAL, "%s has no key", path);
}

/* All that is stored is lost with it, so its name must reach the disk too. */
static int make_own_key(const char *path, struct failure *failure) {
    if (access(path, F_OK) == 0)
        return 0;
    struct digest key;
    random_bytes(&key, sizeof key);
    struct digest_text line = format_digest(key);
    line.text[sizeof line.text - 1] = '\n';
    int result = replace_file(path, line.text, sizeof line.text, 0600);
    AUTO_CLOSE int folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(folder);
    return result < 0 ? fail_because(failure, result, "cannot write %s", path) : 0;
}

int store_secrets_read(const struct store_settings *settings, struct store_secrets *secrets,
                       struct failure *failure) {
    *secrets = (struct store_secrets){0};
    if (*settings->s3_url && *settings->dir)
        return fail(failure, -EINVAL, "[snapshots] s3_url: it takes the place of dir");
    if (*settings->s3_url && s3_check_url(settings->s3_url, failure) < 0)
        return failure->error;
    snprintf(secrets->credentials_file, sizeof secrets->credentials_file, "%s",
             settings->s3_credentials ?: "");
    if (*settings->s3_url && *settings->s3_credentials &&
        credentials_read_file(settings->s3_credentials, NULL, &secrets->credentials, failure) < 0)
        return failure->error;
    return *settings->master_key ? read_master_keys(settings->master_key, secrets, failure) : 0;
}

int store_add_own_key(struct store_secrets *secrets, bool is_start, struct failure *failure) {
    if (secrets->master_key_count > 0)
        return 0;
    return (is_start ? make_own_key(OWN_KEY, failure) : 0)
               ?: read_master_keys(OWN_KEY, secrets, failure);
}

void store_adopt(const struct store_settings *settings, const struct store_secrets *secrets) {
    current = settings;
    pthread_mutex_lock(&lock);
    current_secrets = *secrets;
    pthread_mutex_unlock(&lock);
}

const struct store_settings *store_settings(void) {
    return current;
}

void store_secrets(struct store_secrets *ret_secrets) {
    pthread_mutex_lock(&lock);
    *ret_secrets = current_secrets;
    pthread_mutex_unlock(&lock);
}
