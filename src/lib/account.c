#include "lib/account.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

static void add_groups(struct account *account) {
    account->groups[account->group_count++] = account->gid;
    AUTO_FCLOSE FILE *file = fopen("/etc/group", "re");
    for (const struct group *group; file && (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member; member++)
            if (equal(*member, account->name) && account->group_count < ARRAY_SIZE(account->groups))
                account->groups[account->group_count++] = group->gr_gid;
}

static bool find_user(const char *user, struct account *account) {
    uint64_t number = equal(user, "root") ? 0 : UINT64_MAX;
    parse_number(user, 10, &number);

    AUTO_FCLOSE FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
        if (!equal(entry->pw_name, user) && entry->pw_uid != number)
            continue;
        *account = (struct account){.uid = entry->pw_uid, .gid = entry->pw_gid};
        snprintf(account->name, sizeof account->name, "%s", entry->pw_name);
        snprintf(account->home, sizeof account->home, "%s", entry->pw_dir);
        add_groups(account);
        return true;
    }

    /* Root works even where the file is missing, so that it can be mended. */
    *account = (struct account){.uid = number};
    snprintf(account->name, sizeof account->name, "%s", number == 0 ? "root" : user);
    snprintf(account->home, sizeof account->home, "%s", number == 0 ? "/root" : "/");
    return number <= INT32_MAX;
}

static bool find_group(const char *name, struct account *account) {
    uint64_t number = equal(name, "root") ? 0 : UINT64_MAX;
    AUTO_FCLOSE FILE *file = parse_number(name, 10, &number) ? NULL : fopen("/etc/group", "re");
    for (const struct group *group; file && (group = fgetgrent(file));)
        number = equal(group->gr_name, name) ? group->gr_gid : number;
    account->gid = account->groups[0] = number;
    account->group_count = 1;
    return number <= INT32_MAX;
}

int account_find(const char *user, struct account *ret_account, struct failure *failure) {
    AUTO_FREE char *name = copy_string(user);
    char *group = name;
    struct account account;
    if (!find_user(strsep(&group, ":"), &account) || (group && !find_group(group, &account)))
        return fail(failure, -EINVAL, "\"user\": the guest has no user \"%s\"", user);
    *ret_account = account;
    return 0;
}

int account_open(const struct account *account, const char *path, int flags) {
    int fd = seteuid(account->uid) < 0 ? -1 : open(path, flags | O_CLOEXEC);
    if (seteuid(0) < 0)
        abort();
    return fd;
}

int account_give_file(const struct account *account, const char *path, const char *data,
                      size_t size) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0400);
    return fd < 0 || fchown(fd, account->uid, account->gid) < 0 ? -errno
                                                                : write_all(fd, data, size);
}

int account_become(const struct account *account) {
    if (setgroups(account->group_count, account->groups) < 0 || setgid(account->gid) < 0 ||
        setuid(account->uid) < 0)
        return -errno;
    return 0;
}
