#include "lib/message.h"

#include <string.h>
#include <sys/socket.h>

#include "lib/cleanup.h"

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * MESSAGE_FDS_MAX)];
};

int message_send(int socket, const void *message, size_t size, const struct message_fds *fds) {
    struct iovec payload = {.iov_base = (void *)message, .iov_len = size};
    struct msghdr envelope = {.msg_iov = &payload, .msg_iovlen = 1};
    union rights rights = {.space = {0}};
    if (fds && fds->count > 0) {
        size_t bytes = sizeof(int) * fds->count;
        rights.header.cmsg_len = CMSG_LEN(bytes);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.space + CMSG_LEN(0), fds->fds, bytes);
        envelope.msg_control = &rights;
        envelope.msg_controllen = CMSG_SPACE(bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &envelope, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int message_receive(int socket, void *message, size_t size, struct message_fds *ret_fds) {
    struct iovec payload = {.iov_base = message, .iov_len = size};
    union rights rights;
    struct msghdr envelope = {
        .msg_iov = &payload,
        .msg_iovlen = 1,
        .msg_control = ret_fds ? &rights : NULL,
        .msg_controllen = ret_fds ? sizeof rights : 0,
    };
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &envelope, MSG_CMSG_CLOEXEC));
    if (count < 0)
        return -errno;

    struct message_fds received = {0};
    const struct cmsghdr *header = CMSG_FIRSTHDR(&envelope);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        received.count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received.fds, rights.space + CMSG_LEN(0), received.count * sizeof(int));
    }
    received.were_lost = envelope.msg_flags & MSG_CTRUNC;
    bool is_bad = (size_t)count != size || (envelope.msg_flags & MSG_TRUNC) ||
                  (received.were_lost && !ret_fds);
    if (is_bad || received.were_lost)
        message_fds_close(&received);
    if (is_bad)
        return count == 0 ? -EPIPE : -EBADMSG;
    if (ret_fds)
        *ret_fds = received;
    return 0;
}

void message_fds_close(struct message_fds *fds) {
    for (size_t i = 0; i < fds->count; i++)
        close_fd(&fds->fds[i]);
    fds->count = 0;
}
