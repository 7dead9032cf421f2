#include "guest-agent/exec/refusals.h"

#include <fcntl.h>

#include "guest-agent/exec/exec.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* A row has a number, two addresses with their ports, six more fields, and the inode. */
#define INODE_FIELD 9
/* An address is written backwards. A socket on loopback may have the same port as another. */
#define LOOPBACK_END "7F"

/* Adds what /proc/PID/fd shows for each socket in the table that has that port, as keys. */
static void find_sockets(const char *table, unsigned port, json_t *links) {
    AUTO_FCLOSE FILE *file = fopen(table, "re");
    for (char row[512]; file && fgets(row, sizeof row, file);) {
        char *fields[INODE_FIELD + 1] = {0}, *rest = row;
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            fields[i] = strtok_r(i ? NULL : row, " ", &rest);
        const char *colon = fields[INODE_FIELD] ? strchr(fields[1], ':') : NULL;
        if (!colon || strtoul(colon + 1, NULL, 16) != port ||
            after_prefix(colon - strlen(LOOPBACK_END), LOOPBACK_END))
            continue;
        AUTO_FREE char *link = format_string("socket:[%s]", fields[INODE_FIELD]);
        json_object_set_new(links, link, json_true());
    }
}

static bool holds_any(const char *pid, const json_t *links) {
    AUTO_FREE char *path = format_string("/proc/%s/fd", pid);
    AUTO_CLOSEDIR DIR *descriptors = opendir(path);
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        char link[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, link, sizeof link - 1) > 0 &&
            json_object_get(links, link))
            return true;
    }
    return false;
}

static struct exec *running_in(uint64_t tree) {
    LIST_FOR_EACH (struct exec, exec, execs_all(), link)
        if (tree && exec->tree == tree && exec->phase == EXEC_RUNNING)
            return exec;
    return NULL;
}

static struct exec *find_owner(const json_t *request) {
    static const char *const tables[][2] = {{"/proc/net/tcp", "/proc/net/tcp6"},
                                            {"/proc/net/udp", "/proc/net/udp6"}};
    AUTO_JSON json_t *links = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(tables[0]); i++)
        find_sockets(tables[json_get_bool(request, "is_over_udp")][i],
                     json_get_integer(request, "port"), links);
    AUTO_CLOSEDIR DIR *processes = json_object_size(links) > 0 ? opendir("/proc") : NULL;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        uint64_t pid;
        struct exec *exec =
            parse_number(entry->d_name, 10, &pid) ? running_in(tree_of((pid_t)pid)) : NULL;
        if (exec && holds_any(entry->d_name, links))
            return exec;
    }
    return NULL;
}

void operation_refused(struct connection *connection, json_t *request) {
    struct exec *exec = find_owner(request);
    const char *destination = json_get_string(request, "destination");
    if (exec && json_object_size(exec->refused) < AGENT_REFUSED_MAX) {
        exec->refused = exec->refused ?: json_object();
        json_object_set(exec->refused, destination, json_object_get(request, "reason"));
    }
    connection_succeed(connection, json_object());
}
