/* Threads that do the blocking work which the event loop may not. */
#pragma once

#include "lib/list.h"

struct workers;

/* Embedded in whatever the job works on, which the loop leaves alone until `done`. */
struct job {
    struct link link;
    void (*run)(struct job *job);  /* on a worker */
    void (*done)(struct job *job); /* then on the loop */
};

typedef void job_submitter(struct job *job, void (*run)(struct job *job),
                           void (*done)(struct job *job));

int workers_start(unsigned count, struct workers **ret_workers);
void workers_submit(struct workers *workers, struct job *job, void (*run)(struct job *job),
                    void (*done)(struct job *job));

/* The shared workers. Short jobs have their own, so that they never wait behind long ones. */
int shared_workers_start(void);
job_submitter submit_short_job, submit_long_job;
/* On a thread of its own, for work whose pace a guest sets. The caller bounds how many. */
job_submitter submit_lone_job;
