#include "services/storage/credentials.h"

#include <pthread.h>
#include <strings.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

#define FILE_BYTES_MAX (64 * KIB)
#define BLANKS " \t\r"
/* Of a file, which another program may keep fresh; and of a source that has failed. */
#define READING_PERIOD (2 * SECOND)
#define RENEWAL_LEAD (5 * MINUTE)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct credentials current;
static char *named_file;
static struct failure last_failure;
static uint64_t renews_at; /* monotonic */

int credentials_read_file(const char *path, const char *profile,
                          struct credentials *ret_credentials, struct failure *failure) {
    struct credentials found = {0};
    const struct {
        const char *name;
        char *value;
        size_t capacity;
    } members[] = {
        {"aws_access_key_id", found.access_key, sizeof found.access_key},
        {"aws_secret_access_key", found.secret_key, sizeof found.secret_key},
        {"aws_session_token", found.session_token, sizeof found.session_token},
    };
    AUTO_BUFFER struct buffer text = {0};
    int result = read_file(path, FILE_BYTES_MAX, &text);
    if (result < 0)
        return fail_because(failure, result, "[snapshots] s3_credentials: cannot read %s", path);
    AUTO_FREE char *heading = format_string("[%s]", profile ?: "");
    bool is_wanted = !profile;
    /* By hand, since a session token is longer than inih's lines. */
    for (char *rest = (char *)after_prefix(text.data, "\xef\xbb\xbf") ?: text.data, *value;
         (value = strsep(&rest, "\n"));) {
        value += strspn(value, BLANKS);
        if (*value == '[')
            is_wanted = profile ? after_prefix(value, heading) != NULL : !*found.access_key;
        const char *name = strsep(&value, BLANKS "=");
        value = value && is_wanted ? value + strspn(value, BLANKS "=\"") : NULL;
        for (size_t i = 0; value && i < ARRAY_SIZE(members); i++) {
            if (strcasecmp(name, members[i].name) == 0 &&
                (size_t)snprintf(members[i].value, members[i].capacity, "%.*s",
                                 (int)strcspn(value, BLANKS "\""), value) >= members[i].capacity)
                return fail(failure, -EINVAL, "%s: %s is too long", path, members[i].name);
        }
    }
    if (!*found.access_key || !*found.secret_key)
        return fail(failure, -EINVAL, "%s needs aws_access_key_id and aws_secret_access_key%s%s",
                    path, profile ? " under " : "", profile ? heading : "");
    *ret_credentials = found;
    return 0;
}

/* In the order in which AWS's own programs look. */
static int find_in_usual_places(struct credentials *found, struct failure *failure) {
    if (aws_variable("AWS_ACCESS_KEY_ID"))
        return aws_fill(found, aws_variable("AWS_ACCESS_KEY_ID"),
                        aws_variable("AWS_SECRET_ACCESS_KEY"), aws_variable("AWS_SESSION_TOKEN"),
                        NULL, failure);
    if (aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return aws_assume_web_identity(found, failure);
    AUTO_FREE char *usual = format_string("%s/.aws/credentials", aws_variable("HOME") ?: "");
    const char *file = aws_variable("AWS_SHARED_CREDENTIALS_FILE");
    if (file || access(usual, R_OK) == 0)
        return credentials_read_file(file ?: usual, aws_variable("AWS_PROFILE") ?: "default", found,
                                     failure);
    if (aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
        aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
        return aws_ask_container_agent(found, failure);
    return aws_ask_instance(found, failure);
}

int credentials_use_file(const char *path, struct failure *failure) {
    free(named_file);
    named_file = copy_string(path);
    return credentials_read_file(path, NULL, &current, failure);
}

/* The file may be root's alone, and is then as it was at the start. */
static int find(struct credentials *found, struct failure *failure) {
    if (!named_file)
        return find_in_usual_places(found, failure);
    *found = current;
    credentials_read_file(named_file, NULL, found, failure);
    return 0;
}

static void renew(void) {
    struct credentials found = {0};
    struct failure failure;
    if (find(&found, &failure) < 0) {
        if (!equal(failure.text, last_failure.text))
            log_warning("cannot get credentials for S3: %s", failure.text);
        last_failure = failure;
        renews_at = monotonic_now() + READING_PERIOD;
        return;
    }
    uint64_t left = MAX(found.expires, wall_now()) - wall_now();
    current = found;
    last_failure = (struct failure){0};
    renews_at = monotonic_now() + MAX(left - MIN(left / 2, RENEWAL_LEAD), READING_PERIOD);
}

int credentials_get(struct credentials *ret_credentials, struct failure *failure) {
    pthread_mutex_lock(&lock);
    if (monotonic_now() >= renews_at)
        renew();
    bool has_lapsed = !*current.access_key || (current.expires && wall_now() >= current.expires);
    int result = last_failure.error && has_lapsed
                     ? fail(failure, -EHOSTUNREACH, "there are no credentials for S3: %.400s",
                            last_failure.text)
                     : 0;
    *ret_credentials = current;
    pthread_mutex_unlock(&lock);
    return result;
}

void credentials_doubt(const struct credentials *refused) {
    pthread_mutex_lock(&lock);
    if (equal(refused->secret_key, current.secret_key) &&
        equal(refused->session_token, current.session_token) && !last_failure.error)
        renews_at = 0;
    pthread_mutex_unlock(&lock);
}
