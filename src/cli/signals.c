#include "cli/signals.h"

#include <pthread.h>
#include <signal.h>

bool run_on_signals(void *(*wait)(void *signals), bool with_resizes) {
    static sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    if (with_resizes)
        sigaddset(&signals, SIGWINCH);
    pthread_t thread;
    return pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0 &&
           pthread_create(&thread, NULL, wait, &signals) == 0;
}
