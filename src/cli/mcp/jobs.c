#include "cli/mcp/jobs.h"

#include "cli/mcp/messages.h"
#include "lib/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_ended = PTHREAD_COND_INITIALIZER;
static struct link jobs = LIST_INITIALIZER(jobs);
static size_t count;

static void *work(void *userdata) {
    struct job *job = userdata;
    json_t *response = message_call_tool(job->message, &job->call);
    pthread_mutex_lock(&lock);
    list_remove(&job->link);
    pthread_mutex_unlock(&lock);
    job->done(job, response);
    pthread_mutex_lock(&lock);
    count--;
    pthread_cond_signal(&job_ended);
    pthread_mutex_unlock(&lock);
    return NULL;
}

bool job_start(struct job *job, size_t most) {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    bool has_started = count < most && pthread_create(&thread, NULL, work, job) == 0;
    if (has_started) {
        pthread_detach(thread);
        list_append(&jobs, &job->link);
        count++;
    }
    pthread_mutex_unlock(&lock);
    return has_started;
}

void jobs_note(const json_t *message, const char *conversation) {
    if (!equal(json_get_string(message, "method"), "notifications/cancelled"))
        return;
    const json_t *id = json_object_get(json_object_get(message, "params"), "requestId");
    pthread_mutex_lock(&lock);
    LIST_FOR_EACH (struct job, job, &jobs, link)
        if (equal(conversation, job->conversation) &&
            json_equal(id, json_object_get(job->message, "id")))
            job->call.is_cancelled = true;
    pthread_mutex_unlock(&lock);
}

void jobs_await_all(void) {
    pthread_mutex_lock(&lock);
    while (count > 0)
        pthread_cond_wait(&job_ended, &lock);
    pthread_mutex_unlock(&lock);
}
