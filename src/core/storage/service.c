#include "core/storage/service.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/program.h"
#include "lib/rpc.h"
#include "lib/text.h"
#include "lib/wait.h"

#define RETRY_PERIOD MILLISECOND

static const struct store_settings *current;
static struct storage_counters *counters;
static char *user;
static int service = -1;

const struct store_settings *store_settings(void) {
    return current;
}

struct storage_counters *storage_counters(void) {
    return counters;
}

const char *storage_user(void) {
    return user;
}

static int fail_to_reach(int error, struct failure *failure) {
    fail_because(failure, error, "cannot reach mayfly-storage");
    return failure->error = -EHOSTUNREACH;
}

static int read_reply(int connection, json_t **ret_reply, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    int result = rpc_receive(connection, &reply, NULL);
    if (result < 0)
        return fail_to_reach(result, failure);
    if (json_object_get(reply, "error"))
        return fail(failure, (int)json_get_integer(reply, "error"), "%s",
                    json_get_string(reply, "cause"));
    if (ret_reply)
        *ret_reply = json_incref(reply);
    return 0;
}

static json_t *describe(const char *operation, const struct store_settings *settings) {
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s}", "op", operation, "dir", settings->dir,
                     "s3_url", settings->s3_url, "s3_region", settings->s3_region, "s3_credentials",
                     settings->s3_credentials, "s3_ca_file", settings->s3_ca_file, "master_key",
                     settings->master_key);
}

static int spawn(json_t *request, const struct message_fds *files, json_t **ret_reply,
                 struct failure *failure) {
    AUTO_FREE char *program = helper_path("mayfly-storage");
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0
                    ? -errno
                    : program_start((const char *[]){program, NULL}, ends[1], STORAGE_SOCKET_FD);
    service = ends[0];
    close_fd(&ends[1]);
    int result = rpc_send(service, request, files);
    if (pid < 0 || result < 0)
        return fail_because(failure, pid < 0 ? pid : result, "cannot run %s", program);
    return read_reply(service, ret_reply, failure);
}

int storage_check(const struct store_settings *settings, struct failure *failure) {
    return spawn(describe("check", settings), NULL, NULL, failure);
}

/* The service has them now. */
static void erase_credentials(void) {
    for (char **variable = environ; *variable; variable++)
        if (after_prefix(*variable, "AWS_"))
            explicit_bzero(*variable, strlen(*variable));
}

int storage_open(const struct store_settings *settings, uid_t uid, gid_t gid,
                 struct failure *failure) {
    AUTO_CLOSE int page = memfd_create("counters", MFD_CLOEXEC);
    if (ftruncate(page, sizeof *counters) < 0 ||
        (counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, page, 0)) ==
            MAP_FAILED)
        return fail_errno(failure, "cannot share memory with mayfly-storage");
    AUTO_JSON json_t *reply = NULL;
    json_t *request = describe("start", settings);
    json_object_update_new(request, json_pack("{s:i, s:i}", "uid", uid, "gid", gid));
    if (spawn(request, &(struct message_fds){{page}, 1}, &reply, failure) < 0)
        return failure->error;
    current = settings;
    user = copy_string(json_get_string(reply, "user"));
    erase_credentials();
    return 0;
}

static int on_service_gone(sd_event_source *source, int fd, uint32_t events, void *unused) {
    log_error("mayfly-storage has gone. Sessions live on, and the next start adopts them");
    return sd_event_exit(loop(), EXIT_FAILURE);
}

int storage_start(struct failure *failure) {
    int result = fcntl(service, F_SETFL, O_NONBLOCK) < 0
                     ? -errno
                     : sd_event_add_io(loop(), NULL, service, EPOLLIN, on_service_gone, NULL);
    return result < 0 ? fail_because(failure, result, "cannot watch mayfly-storage") : 0;
}

WAITS static int open_connection(int *ret_connection) {
    int ends[2], result;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int theirs = ends[1];
    *ret_connection = ends[0];
    while ((result = message_send(service, "", 1, &(struct message_fds){{theirs}, 1})) == -EAGAIN)
        task_sleep(RETRY_PERIOD, IGNORED);
    return result;
}

int storage_next_reply(int connection, json_t **ret_reply, struct failure *failure) {
    task_await_readable(connection);
    return read_reply(connection, ret_reply, failure) ?: task_check(failure);
}

int storage_call(int *connection, json_t *request, const struct message_fds *files,
                 json_t **ret_reply, struct failure *failure) {
    AUTO_JSON json_t *owned = request;
    AUTO_CLOSE int single = -1;
    connection = connection ?: &single;
    int result = (*connection < 0 ? open_connection(connection) : 0)
                     ?: rpc_send(*connection, json_incref(owned), files);
    return result < 0 ? fail_to_reach(result, failure)
                      : storage_next_reply(*connection, ret_reply, failure);
}

int storage_read_keys(const struct store_settings *settings, int *ret_connection,
                      struct failure *failure) {
    return storage_call(ret_connection, describe("read_keys", settings), NULL, NULL, failure);
}

void storage_adopt_keys(int connection) {
    storage_call(&connection, json_pack("{s:s}", "op", "adopt_keys"), NULL, NULL, IGNORED);
}
