#include "lib/parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>

#define HELPERS_MAX 16
#define HELPERS_IN_ALL_MAX 128

struct team {
    size_t count;
    parallel_step *step;
    void *userdata;
    struct failure *failure;
    atomic_size_t next;
    atomic_bool has_failed;
};

static atomic_uint helpers_in_all;

static void *work(void *userdata) {
    struct team *team = userdata;
    struct failure failure;
    for (size_t index; !team->has_failed && (index = team->next++) < team->count;)
        if (team->step(team->userdata, index, &failure) < 0 &&
            !atomic_exchange(&team->has_failed, true))
            *team->failure = failure;
    return NULL;
}

int parallel_run(size_t count, unsigned threads, parallel_step *step, void *userdata,
                 struct failure *failure) {
    struct team team = {count, step, userdata, failure};
    pthread_t helpers[HELPERS_MAX];
    size_t started = 0, wanted = MIN(MIN(count, threads), HELPERS_MAX);
    for (; started + 1 < wanted && helpers_in_all < HELPERS_IN_ALL_MAX &&
           pthread_create(&helpers[started], NULL, work, &team) == 0;
         started++)
        helpers_in_all++;
    work(&team);
    for (; started > 0; helpers_in_all--)
        pthread_join(helpers[--started], NULL);
    return team.has_failed ? failure->error : 0;
}
