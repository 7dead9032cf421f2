#include "lib/workers.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/allocate.h"
#include "lib/loop.h"

#define SHORT_JOB_THREADS 2
#define LONG_JOB_THREADS 4

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct link waiting, finished;
    int wakeup;
};

static struct workers *short_workers, *long_workers;

static void carry_out(struct workers *workers, struct job *job) {
    job->run(job);
    pthread_mutex_lock(&workers->lock);
    list_append(&workers->finished, &job->link);
    pthread_mutex_unlock(&workers->lock);
    eventfd_write(workers->wakeup, 1);
}

static void *work(void *userdata) {
    struct workers *workers = userdata;
    for (;;) {
        pthread_mutex_lock(&workers->lock);
        while (list_is_empty(&workers->waiting))
            pthread_cond_wait(&workers->has_work, &workers->lock);
        struct job *job = LIST_FIRST(&workers->waiting, struct job, link);
        list_remove(&job->link);
        pthread_mutex_unlock(&workers->lock);

        carry_out(workers, job);
    }
    return NULL;
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct workers *workers = userdata;
    eventfd_t count;
    eventfd_read(fd, &count);

    struct link finished = LIST_INITIALIZER(finished);
    pthread_mutex_lock(&workers->lock);
    list_move_all(&finished, &workers->finished);
    pthread_mutex_unlock(&workers->lock);

    LIST_FOR_EACH (struct job, job, &finished, link) {
        list_remove(&job->link);
        job->done(job);
    }
    return 0;
}

int workers_start(unsigned count, struct workers **ret_workers) {
    int wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup < 0)
        return -errno;

    struct workers *workers = NEW(struct workers);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->has_work, NULL);
    list_init(&workers->waiting);
    list_init(&workers->finished);
    workers->wakeup = wakeup;

    int result = sd_event_add_io(loop(), NULL, wakeup, EPOLLIN, on_finished, workers);
    for (unsigned i = 0; i < count && result >= 0; i++) {
        pthread_t thread;
        result = -pthread_create(&thread, NULL, work, workers);
    }
    if (result < 0)
        return result;
    *ret_workers = workers;
    return 0;
}

void workers_submit(struct workers *workers, struct job *job, void (*run)(struct job *job),
                    void (*done)(struct job *job)) {
    job->run = run;
    job->done = done;
    pthread_mutex_lock(&workers->lock);
    list_append(&workers->waiting, &job->link);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->has_work);
}

int shared_workers_start(void) {
    int result = workers_start(SHORT_JOB_THREADS, &short_workers);
    return result < 0 ? result : workers_start(LONG_JOB_THREADS, &long_workers);
}

void submit_short_job(struct job *job, void (*run)(struct job *job),
                      void (*done)(struct job *job)) {
    workers_submit(short_workers, job, run, done);
}

void submit_long_job(struct job *job, void (*run)(struct job *job), void (*done)(struct job *job)) {
    workers_submit(long_workers, job, run, done);
}

static void *work_alone(void *job) {
    pthread_detach(pthread_self());
    carry_out(long_workers, job);
    return NULL;
}

void submit_lone_job(struct job *job, void (*run)(struct job *job), void (*done)(struct job *job)) {
    pthread_t thread;
    job->run = run;
    job->done = done;
    if (pthread_create(&thread, NULL, work_alone, job) != 0)
        submit_long_job(job, run, done);
}
