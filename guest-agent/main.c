/* mayfly-agent: PID 1 of every guest. It serves the core's operations, one per connection, from a
 * single loop that sleeps for good while there is nothing to do. If it exits, the session ends. */
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "guest-agent/affinity.h"
#include "guest-agent/broker.h"
#include "guest-agent/busiest.h"
#include "guest-agent/code/contexts.h"
#include "guest-agent/code/interpreter.h"
#include "guest-agent/exec/operations.h"
#include "guest-agent/exec/process.h"
#include "guest-agent/exec/refusals.h"
#include "guest-agent/files/operations.h"
#include "guest-agent/files/workspace.h"
#include "guest-agent/freezing.h"
#include "guest-agent/identity.h"
#include "guest-agent/network.h"
#include "guest-agent/platform.h"
#include "guest-agent/ports.h"
#include "guest-agent/set_uid.h"
#include "guest-agent/settings.h"
#include "guest-agent/volumes.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text.h"
#include "mayfly/gvisor_jail.h"

#define DEFERRED_WORK_US (150 * MILLISECOND)

static void operation_repair(struct connection *connection, json_t *request) {
    struct failure failure;
    if (!json_get_bool(request, "is_resumed"))
        interpreters_reseed();
    if (platform->repair)
        platform->repair();
    if (identity_repair(request, &failure) < 0)
        connection_refuse(connection, &failure);
    else
        connection_succeed(connection, json_pack("{s:i}", "protocol", AGENT_PROTOCOL_VERSION));
}

static int limit_processes(const json_t *request, struct failure *failure) {
    int result = trees_limit_processes(json_get_integer(request, "processes"));
    return result < 0 ? fail_because(failure, result, "cannot limit processes") : 0;
}

/* The sandbox becomes a session's. What warmed it up is none of that session's business.
 * One that inherits is a copy of another session's, and keeps all that it had. */
static void operation_assign(struct connection *connection, json_t *request) {
    struct failure failure;
    bool is_fresh = !json_get_bool(request, "inherits");
    if (identity_set_clock(request, &failure) < 0 || settings_adopt(request, &failure) < 0 ||
        (is_fresh && limit_processes(request, &failure) < 0) ||
        (is_fresh ? volumes_mount(json_object_get(request, "volumes"), &failure)
                  : volumes_make_private(&failure)) < 0 ||
        set_uid_allow(!json_is_false(json_object_get(request, "sudo")), &failure) < 0 ||
        settings_make_cwd(&failure) < 0) {
        connection_refuse(connection, &failure);
        return;
    }
    if (is_fresh)
        execs_forget_finished();
    connection_succeed(connection, json_object());
}

/* Before a snapshot: or every clone would write the same dirty pages to its own disk, and do again
 * what the kernel had put off until its next ticks. */
static void operation_quiesce(struct connection *connection, json_t *request) {
    sync();
    usleep(DEFERRED_WORK_US);
    connection_succeed(connection, json_object());
}

static const struct {
    const char *name;
    request_handler *serve;
    bool serves_frozen;
} operations[] = {
    {"repair", operation_repair, true},
    {"assign", operation_assign, true},
    {"quiesce", operation_quiesce},
    {"exec", operation_exec},
    {"attach", operation_attach},
    {"input", operation_input},
    {"signal", operation_signal},
    {"execs", operation_list_execs},
    {"activity", operation_activity},
    {"read", operation_file},
    {"write", operation_file},
    {"remove", operation_file},
    {"exits", operation_exits},
    {"limits", operation_limits},
    {"busiest", operation_busiest},
    {"network", operation_network, true},
    {"refused", operation_refused, true},
    {"broker", operation_broker},
    {"resize", operation_resize},
    {"watch", operation_file},
    {"changes", operation_file},
    {"tunnel", operation_tunnel},
    {"contexts", operation_list_contexts},
    {"end_context", operation_end_context},
    {"freeze", operation_freeze, true},
    {"thaw", operation_thaw, true},
    {"pack", operation_workspace, true},
    {"unpack", operation_workspace},
    {"processes", operation_list_processes},
    {"open_context", operation_open_context},
    {"stat", operation_file},
    {"walk", operation_file},
    {"make_folder", operation_file},
    {"move", operation_file},
    {"set_entry", operation_file},
    {"sync_volumes", operation_sync_volumes, true},
};

static void on_request(struct connection *connection, json_t *request) {
    const char *name = json_get_string(request, "op") ?: "";
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
        if (equal(name, operations[i].name)) {
            if (guest_is_frozen() && !operations[i].serves_frozen)
                connection->deferred = json_incref(request);
            else
                operations[i].serve(connection, request);
            return;
        }
    }
    struct failure failure;
    fail(&failure, -ENOSYS, "this session's agent is too old for \"%s\"", name);
    connection_refuse(connection, &failure);
}

static void on_child(struct watch *watch, uint32_t events) {
    struct signalfd_siginfo signal;
    if (read(watch->fd, &signal, sizeof signal) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        interpreters_on_child(pid, status);
        processes_on_child(pid, status);
    }
}

static int watch_children(void) {
    static struct watch watch = {.ready = on_child};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    watch.fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return watch_set(&watch, EPOLLIN) < 0 ? log_errno("cannot watch for children") : 0;
}

/* Both return when the loop must next turn. */
static uint64_t advance(void) {
    execs_advance();
    uint64_t next_for_cells = contexts_advance();
    uint64_t next_for_connections = connections_advance();
    uint64_t next_for_execs = execs_settle();
    interpreters_settle();
    return MIN(next_for_cells, MIN(next_for_connections, next_for_execs));
}

/* Settling stops the reading of output that nobody takes. */
static uint64_t advance_frozen(void) {
    execs_settle();
    interpreters_settle();
    return connections_advance();
}

int main(int argc, char **argv) {
    program_invocation_short_name = (char *)"mayfly-agent";
    if (getpid() != 1) {
        log_error("this program is the init of a guest, and runs nowhere else");
        return EXIT_FAILURE;
    }
    json_setup();
    signal(SIGPIPE, SIG_IGN);
    if (argc > 1 && equal(argv[1], AGENT_GVISOR_ARGUMENT))
        platform = &gvisor_platform;
    if (platform->boot() < 0 || identity_prepare() < 0 || trees_prepare() < 0 ||
        poller_init() < 0 || watch_children() < 0)
        return EXIT_FAILURE;
    struct utsname system;
    uname(&system);
    log_info("ready, on Linux %s", system.release);
    connections_serve(on_request);
    if (platform->listen() < 0)
        return EXIT_FAILURE;
    affinity_keep_to_first_cpu();

    for (;;) {
        poller_wait(milliseconds_until(guest_is_frozen() ? advance_frozen() : advance()));
        poller_dispatch();
    }
}
