#include "guest-agent/settings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/environment.h"
#include "lib/io.h"
#include "lib/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

#define PROFILE_SCRIPT "/etc/profile.d/00-mayfly-path.sh"

static json_t *session, *network_environment;

/* For the session's user, wherever it lies. */
static int make_folder(const char *path) {
    struct account owner;
    struct failure unused;
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
    int result = settings_account(NULL, &owner, &unused);
    AUTO_FREE char *copy = format_string("%s/", path);
    for (char *slash = copy; result == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(copy, 0755) == 0 ? chown(copy, owner.uid, owner.gid) < 0 : errno != EEXIST)
            result = -errno;
    }
    return result;
}

/* "~" is the home of the session's user. */
static char *session_cwd(void) {
    const char *cwd = json_get_string(session, "cwd") ?: "/";
    struct account owner;
    struct failure unused;
    return *cwd == '~' && settings_account(NULL, &owner, &unused) == 0
               ? format_string("%s%s", owner.home, cwd + 1)
               : copy_string(cwd);
}

int settings_make_cwd(struct failure *failure) {
    AUTO_FREE char *cwd = session_cwd();
    int result = make_folder(cwd);
    return result < 0
               ? fail(failure, -EINVAL, "\"cwd\": cannot make %.400s: %s", cwd, strerror(-result))
               : 0;
}

int settings_adopt(json_t *request, struct failure *failure) {
    struct account account;
    int result = settings_account(request, &account, failure);
    if (result < 0)
        return result;
    if (json_get_bool(request, "inherits"))
        json_object_update_missing(json_object_get(request, "env"),
                                   json_object_get(session, "env"));
    json_decref(session);
    session = json_incref(request);
    return 0;
}

const char *settings_variable(const char *name) {
    return json_get_string(json_object_get(session, "env"), name);
}

void settings_set_network_environment(json_t *env) {
    json_decref(network_environment);
    network_environment = json_incref(env);
}

int settings_account(const json_t *request, struct account *ret_account, struct failure *failure) {
    const char *user = json_get_string(request, "user") ?: json_get_string(session, "user");
    return account_find(user ?: "root", ret_account, failure);
}

char *settings_from_home(const char *path, const struct account *account) {
    if (path[0] == '/')
        return copy_string(path);
    bool has_home = strlen(account->home) > 1 && access(account->home, F_OK) == 0;
    const char *rest = equal(path, "~") ? "" : after_prefix(path, "~/") ?: path;
    AUTO_FREE char *cwd = session_cwd();
    return format_string("%s%s%s", has_home ? account->home : cwd, *rest ? "/" : "", rest);
}

/* The session's own is made again if a command has removed it, or no other could start. */
char *settings_cwd(const json_t *request, const struct account *account) {
    const char *cwd = json_get_string(request, "cwd");
    if (json_get_bool(request, "from_home") || is_in_home(cwd))
        return settings_from_home(cwd ?: "", account);
    if (cwd && cwd[0] == '/')
        return copy_string(cwd);
    AUTO_FREE char *base = session_cwd();
    make_folder(base);
    return cwd ? format_string("%s/%s", base, cwd) : copy_string(base);
}

/* /etc/profile sets a PATH of its own, in every login shell that a command starts. */
static void keep_path_through_login(json_t *variables) {
    static const char script[] = "if [ -n \"${MAYFLY_PATH-}\" ]; then PATH=$MAYFLY_PATH; fi\n";
    json_object_set(variables, "MAYFLY_PATH", json_object_get(variables, "PATH"));
    AUTO_CLOSE int fd = open(PROFILE_SCRIPT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0)
        write_all(fd, script, strlen(script));
}

json_t *settings_environment(const json_t *request, const struct account *account) {
    AUTO_FREE char *path = format_string("%s/.local/bin:" DEFAULT_PATH, account->home);
    json_t *variables =
        json_pack("{s:o, s:o, s:o, s:o}", "PATH", json_repaired_string(path), "HOME",
                  json_repaired_string(account->home), "USER", json_repaired_string(account->name),
                  "LOGNAME", json_repaired_string(account->name));
    json_object_update(variables, network_environment);
    environment_overlay(variables, json_object_get(session, "env"));
    environment_overlay(variables, json_object_get(request, "env"));
    const char *trust = json_get_string(network_environment, JAVA_OPTIONS);
    if (trust && !equal(json_get_string(variables, JAVA_OPTIONS), trust))
        json_object_set_new(
            variables, JAVA_OPTIONS,
            json_sprintf("%s %s", trust, json_get_string(variables, JAVA_OPTIONS) ?: ""));
    if (!equal(json_get_string(variables, "PATH"), path))
        keep_path_through_login(variables);
    return variables;
}
