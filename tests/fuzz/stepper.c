#include "stepper.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>

#include "support.h"

int program_main(int argc, char **argv);

static sem_t may_run, has_paused;

static void await(sem_t *semaphore) {
    CHECK(TEMP_FAILURE_RETRY(sem_wait(semaphore)) == 0);
}

static void *run(void *arguments) {
    char **argv = arguments;
    int argc = 0;
    while (argv[argc])
        argc++;
    program_main(argc, argv);
    CHECK(!"the program has ended");
}

void program_launch(const char *const *arguments) {
    pthread_t thread;
    sem_init(&may_run, false, 0);
    sem_init(&has_paused, false, 0);
    CHECK(pthread_create(&thread, NULL, run, (void *)arguments) == 0);
    await(&has_paused);
}

void program_step(void) {
    sem_post(&may_run);
    await(&has_paused);
}

void program_pause(void) {
    sem_post(&has_paused);
    await(&may_run);
}

WRAP(epoll_wait);
int __wrap_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout) {
    int count = __real_epoll_wait(epoll, events, most, 0);
    if (count == 0 && timeout != 0)
        program_pause();
    return count;
}
