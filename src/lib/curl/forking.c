#include "lib/curl/forking.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <netdb.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "lib/cleanup.h"
#include "lib/packet.h"
#include "mayfly/egress_protocol.h"

const int curl_calls[] = {
    /* libcurl's connections. */
    SCMP_SYS(socket),
    SCMP_SYS(socketpair),
    SCMP_SYS(connect),
    SCMP_SYS(getpeername),
    SCMP_SYS(poll),
    SCMP_SYS(fcntl),
    SCMP_SYS(pipe2),
    SCMP_SYS(eventfd2),
    /* The C library's resolver. */
    SCMP_SYS(bind),
    SCMP_SYS(sendmmsg),
    SCMP_SYS(ioctl),
    SCMP_SYS(uname),
    /* Its files, and the roots of trust. */
    SCMP_SYS(openat),
    SCMP_SYS(newfstatat),
    SCMP_SYS(fstat),
    SCMP_SYS(lseek),
    SCMP_SYS(sysinfo),
    SCMP_SYS(getuid),
    SCMP_SYS(geteuid),
    SCMP_SYS(getgid),
    SCMP_SYS(getegid),
    /* The thread on which libcurl resolves. */
    SCMP_SYS(clone),
    SCMP_SYS(rseq),
    SCMP_SYS(set_robust_list),
    SCMP_SYS(rt_sigaction),
    SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(exit),
    -1,
};

static void prepare_child(const struct message_fds *sockets, unsigned timeout_s) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close(SERVICE_SOCKET_FD);
    for (size_t i = 0; i < sockets->count; i++)
        fcntl(sockets->fds[i], F_SETFL, 0);
    alarm(timeout_s);
}

int serve_by_forking(const char *name, unsigned timeout_s,
                     void (*serve)(const struct message_fds *sockets)) {
    prctl(PR_SET_NAME, name);
    /* One call's process may not read another's memory. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    json_setup();
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return EXIT_FAILURE;
    /* The C library loads its resolver's modules at their first use, which the filter would forbid.
     */
    sethostent(false);
    endhostent();

    for (;;) {
        AUTO_JSON json_t *packet = NULL;
        AUTO_FDS struct message_fds sockets = {0};
        if (packet_receive(SERVICE_SOCKET_FD, PACKET_BYTES_MAX, &packet, &sockets) < 0)
            return EXIT_SUCCESS;
        if (sockets.count > 0 && fork() == 0) {
            prepare_child(&sockets, timeout_s);
            serve(&sockets);
            _exit(EXIT_SUCCESS);
        }
    }
}
