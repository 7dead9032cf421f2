#include "guest-agent/account.h"

#include <grp.h>
#include <pwd.h>

#include "base/cleanup.h"
#include "base/text.h"

static void add_groups(struct account *account) {
    account->groups[account->group_count++] = account->gid;
    AUTO_FCLOSE FILE *file = fopen("/etc/group", "re");
    for (const struct group *group; file && (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member; member++)
            if (equal(*member, account->name) && account->group_count < ARRAY_SIZE(account->groups))
                account->groups[account->group_count++] = group->gr_gid;
}

int account_find(const char *user, struct account *ret_account, struct failure *failure) {
    uint64_t number = UINT64_MAX;
    parse_number(user, 10, &number);

    AUTO_FCLOSE FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
        if (!equal(entry->pw_name, user) && entry->pw_uid != number)
            continue;
        *ret_account = (struct account){.uid = entry->pw_uid, .gid = entry->pw_gid};
        snprintf(ret_account->name, sizeof ret_account->name, "%s", entry->pw_name);
        snprintf(ret_account->home, sizeof ret_account->home, "%s", entry->pw_dir);
        add_groups(ret_account);
        return 0;
    }

    /* Root works even where the file is missing, so that it can be mended. */
    if (!equal(user, "root") && number != 0)
        return fail(failure, -EINVAL, "\"user\": the guest has no user \"%s\"", user);
    *ret_account = (struct account){.name = "root", .home = "/root"};
    return 0;
}

int account_become(const struct account *account) {
    if (setgroups(account->group_count, account->groups) < 0 || setgid(account->gid) < 0 ||
        setuid(account->uid) < 0)
        return -errno;
    return 0;
}
