#include "guest-agent/settings.h"

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static json_t *session, *network_environment;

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
    return format_string("%s%s%s", has_home ? account->home : json_get_string(session, "cwd") ?: "/",
                         *rest ? "/" : "", rest);
}

char *settings_cwd(const json_t *request, const struct account *account) {
    if (json_get_bool(request, "from_home"))
        return settings_from_home(json_get_string(request, "cwd") ?: "", account);
    const char *base = json_get_string(session, "cwd") ?: "/";
    const char *cwd = json_get_string(request, "cwd") ?: base;
    return cwd[0] == '/' ? copy_string(cwd) : format_string("%s/%s", base, cwd);
}

json_t *settings_environment(const json_t *request, const struct account *account) {
    AUTO_FREE char *path = format_string("%s/.local/bin:" DEFAULT_PATH, account->home);
    json_t *variables =
        json_pack("{s:o, s:o, s:o, s:o}", "PATH", json_repaired_string(path), "HOME",
                  json_repaired_string(account->home), "USER", json_repaired_string(account->name),
                  "LOGNAME", json_repaired_string(account->name));
    json_object_update(variables, network_environment);
    json_object_update(variables, json_object_get(session, "env"));
    json_object_update(variables, json_object_get(request, "env"));
    return variables;
}
