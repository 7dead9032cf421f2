/* mayfly-broker: calls the operator's services for guests, with credentials that they never see.
 *
 * The core hands it each guest's connection, with a socket on which to ask for that call's grant. A
 * child serves the call, and so learns only of the scopes that its own session has. */
#include <curl/curl.h>
#include <fcntl.h>
#include <netdb.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "lib/cleanup.h"
#include "lib/egress/confine.h"
#include "lib/packet.h"
#include "mayfly/egress_protocol.h"
#include "services/broker/call.h"

static const int calls[] = {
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

static _Noreturn void serve(int guest, int core) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close(SERVICE_SOCKET_FD);
    fcntl(guest, F_SETFL, 0);
    fcntl(core, F_SETFL, 0);
    alarm(BROKER_CALL_TIMEOUT_S);
    confine(calls);
    call_serve(guest, core);
    _exit(EXIT_SUCCESS);
}

int main(void) {
    prctl(PR_SET_NAME, "mayfly-broker");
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
        struct message_fds sockets = {0};
        if (packet_receive(SERVICE_SOCKET_FD, PACKET_BYTES_MAX, &packet, &sockets) < 0)
            return EXIT_SUCCESS;
        if (sockets.count == 2 && fork() == 0)
            serve(sockets.fds[0], sockets.fds[1]);
        message_fds_close(&sockets);
    }
}
