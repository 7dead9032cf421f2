#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "guest/probe/probe.h"
#include "lib/clock.h"

#define ROUNDS 200

static struct player {
    int cpu;
    sem_t turn;
} players[2] = {{0}, {1}};
static uint64_t latest;

static _Noreturn void give_up(const char *fault, int cpu) {
    printf("%s CPU %d\n", fault, cpu);
    exit(EXIT_FAILURE);
}

static void *play(void *userdata) {
    struct player *player = userdata;
    cpu_set_t own = {0};
    CPU_SET(player->cpu, &own);
    if (sched_setaffinity(0, sizeof own, &own) < 0)
        give_up("the guest has no", player->cpu);
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&player->turn);
        uint64_t now = monotonic_now();
        if (now < latest)
            give_up("time went backwards on", player->cpu);
        latest = now;
        sem_post(&players[!player->cpu].turn);
    }
    return NULL;
}

int cpus_check(void) {
    pthread_t other;
    uint64_t began = latest = monotonic_now();
    sem_init(&players[0].turn, 0, 1);
    sem_init(&players[1].turn, 0, 0);
    if (pthread_create(&other, NULL, play, &players[1]) != 0)
        give_up("cannot start a thread for", 1);
    play(&players[0]);
    pthread_join(other, NULL);
    printf("one wakes the other in %.1f us, and their clocks agree",
           (double)(latest - began) / (2 * ROUNDS));
    return EXIT_SUCCESS;
}
