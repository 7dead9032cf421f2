#include "api/auth.h"

#include <errno.h>
#include <fcntl.h>

#include "api/problem.h"
#include "base/io.h"
#include "base/text.h"

#define TOKEN_PREFIX "mf_"
#define TOKEN_RANDOM_CHARS 52
#define TOKEN_MIN_CHARS 16

static struct digest admin_token;

static int make_token(const char *path, char *text) {
    char *random = stpcpy(text, TOKEN_PREFIX);
    random_id(random, TOKEN_RANDOM_CHARS + 1);
    memcpy(random + TOKEN_RANDOM_CHARS, "\n", 2);
    return replace_file(path, text, strlen(text), 0600);
}

int auth_load_token(const char *path, struct failure *failure) {
    char text[256];
    int result = read_text(AT_FDCWD, path, text, sizeof text);
    if (result == -ENOENT)
        result = make_token(path, text);
    if (result < 0)
        return fail_because(failure, result, "cannot read or make %s", path);

    /* An operator may have written the file, in any editor. */
    char *token = text + strspn(text, "\xef\xbb\xbf \t\r\n");
    token[strcspn(token, " \t\r\n")] = '\0';
    if (strlen(token) < TOKEN_MIN_CHARS)
        return fail(failure, -EINVAL,
                    "%s holds fewer than %d characters. Remove it to get a new token", path,
                    TOKEN_MIN_CHARS);
    admin_token = digest_of_string(token);
    explicit_bzero(text, sizeof text);
    return 0;
}

bool authenticate(struct request *request) {
    static const char scheme[] = "Bearer ";
    const char *header = request_header(request, "Authorization");
    if (!header || strncasecmp(header, scheme, sizeof scheme - 1) != 0) {
        refuse(request, UNAUTHORIZED, "send the header \"Authorization: Bearer TOKEN\"");
        return false;
    }
    const char *token = header + sizeof scheme - 1;
    struct digest given = digest_of_string(token + strspn(token, " "));
    if (digest_equal(&given, &admin_token))
        return true;
    refuse(request, UNAUTHORIZED, "the token is not valid");
    return false;
}
