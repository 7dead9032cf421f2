#include "core/sandbox/slots.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/message.h"
#include "lib/program.h"

enum slot_use {
    SLOT_UNUSED,
    SLOT_UNCLAIMED,
    SLOT_IN_USE,
};

struct slot {
    enum slot_use use;
    struct future *freed;
};

struct answer {
    struct future done;
    int error, fd;
};

struct queued_request {
    struct link link;
    struct launcher_request request;
    struct message_fds files;
    launcher_callback *callback;
    void *userdata;
};

static struct slot slots[LAUNCHER_SLOTS_MAX];
static struct link queue = LIST_INITIALIZER(queue), unanswered = LIST_INITIALIZER(unanswered);
static struct message_fds services;
static int launcher = -1;
static sd_event_source *source;

int slots_open(const char *backend, const struct isolation_settings *settings,
               struct failure *failure) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(failure, "cannot make the launcher's socket");
    launcher = ends[0];

    AUTO_FREE char *program = helper_path("mayfly-launcher");
    AUTO_FREE char *helpers = helper_path(".");
    AUTO_FREE char *first_uid = format_string("%lu", settings->first_uid);
    AUTO_FREE char *unenforced = format_string("%lu", settings->unenforced);
    const char *argv[] = {program,
                          backend,
                          settings->cgroup,
                          first_uid,
                          unenforced,
                          helpers,
                          settings->images_dir,
                          settings->runsc,
                          settings->state_dir,
                          NULL};
    pid_t pid = program_start(argv, ends[1], LAUNCHER_SOCKET_FD);
    close(ends[1]);
    if (pid < 0)
        return fail_because(failure, pid, "cannot run %s", program);

    struct launcher_reply reply;
    while (message_receive(launcher, &reply, sizeof reply, &services) == 0) {
        if (reply.operation == LAUNCHER_READY)
            return 0;
        slots[reply.slot].use = SLOT_UNCLAIMED;
    }
    return fail(failure, -EIO, "the launcher cannot build jails on this host: see its message");
}

static void send_queued(void) {
    LIST_FOR_EACH (struct queued_request, queued, &queue, link) {
        int result =
            message_send(launcher, &queued->request, sizeof queued->request, &queued->files);
        /* The socket is full, or memory is short. If the launcher has gone, reading tells. */
        if (result < 0)
            break;
        message_fds_close(&queued->files);
        list_remove(&queued->link);
        list_append(&unanswered, &queued->link);
    }
    sd_event_source_set_io_events(source, EPOLLIN | (list_is_empty(&queue) ? 0 : EPOLLOUT));
}

static int on_launcher(sd_event_source *unused, int fd, uint32_t events, void *userdata) {
    if (events & EPOLLOUT)
        send_queued();

    struct launcher_reply reply;
    struct message_fds files = {0};
    int result = message_receive(launcher, &reply, sizeof reply, &files);
    if (result == -EAGAIN)
        return 0;
    if (result < 0) {
        log_error("the launcher has gone. Sessions live on, and the next start adopts them");
        return sd_event_exit(loop(), EXIT_FAILURE);
    }

    if (reply.operation == LAUNCHER_FREED) {
        future_set(slots[reply.slot].freed, NULL);
        return 0;
    }
    if (reply.operation == LAUNCHER_KILL && reply.error < 0)
        log_error("cannot kill the sandbox in slot %u: %s", reply.slot, strerror(-reply.error));
    AUTO_FREE struct queued_request *asked = LIST_FIRST(&unanswered, struct queued_request, link);
    list_remove(&asked->link);
    if (asked->callback)
        asked->callback(asked->userdata, files.were_lost ? -EMFILE : reply.error,
                        files.count > 0 ? files.fds[0] : -1);
    return 0;
}

int slots_start(struct failure *failure) {
    int result = fcntl(launcher, F_SETFL, O_NONBLOCK) < 0
                     ? -errno
                     : sd_event_add_io(loop(), &source, launcher, EPOLLIN, on_launcher, NULL);
    return result < 0 ? fail_because(failure, result, "cannot watch the launcher") : 0;
}

int service_take_socket(enum service service) {
    return take_fd(&services.fds[service]);
}

static int take_first(enum slot_use use) {
    for (int slot = 0; slot < LAUNCHER_SLOTS_MAX; slot++) {
        if (slots[slot].use == use) {
            slot_claim(slot);
            return slot;
        }
    }
    return -1;
}

bool slot_is_unclaimed(int slot) {
    return slot >= 0 && slot < LAUNCHER_SLOTS_MAX && slots[slot].use == SLOT_UNCLAIMED;
}

void slot_claim(int slot) {
    slots[slot].use = SLOT_IN_USE;
}

int slot_claim_any(void) {
    return take_first(SLOT_UNCLAIMED);
}

int slot_take(void) {
    return take_first(SLOT_UNUSED);
}

void slot_release(int slot) {
    slots[slot] = (struct slot){0};
}

void launcher_ask(const struct launcher_request *request, int listener, launcher_callback *callback,
                  void *userdata) {
    struct queued_request *queued = NEW(struct queued_request);
    *queued = (struct queued_request){.request = *request,
                                      .files = {{listener}, listener >= 0},
                                      .callback = callback,
                                      .userdata = userdata};
    list_append(&queue, &queued->link);
    send_queued();
}

static void on_answer(void *userdata, int error, int fd) {
    struct answer *answer = userdata;
    answer->error = error;
    answer->fd = fd;
    future_set(&answer->done, NULL);
}

int launcher_ask_and_wait(const struct launcher_request *request, int fd, int *ret_fd,
                          const char *trouble, struct failure *failure) {
    struct answer answer = {0};
    launcher_ask(request, fd, on_answer, &answer);
    int result = future_await(&answer.done, NULL, failure);
    if (ret_fd)
        *ret_fd = answer.fd;
    return result ?: answer.error < 0 ? fail_because(failure, answer.error, "%s", trouble) : 0;
}

int slot_kill(int slot, struct future *freed) {
    slots[slot].freed = freed;
    return launcher_ask_and_wait(&(struct launcher_request){LAUNCHER_KILL, slot}, -1, NULL, "",
                                 IGNORED);
}
