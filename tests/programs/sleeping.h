/* Holds rank 0 back until rank 1 has slept in a call. */
#ifndef SLEEPING_H
#define SLEEPING_H

#include "events.h"

#include <pthread.h>

static Counter sleeps;
static char slept[16];
static pthread_t watcher;

static inline void *announce_sleep(void *unused)
{
    await_count(sleeps, counted(sleeps) + 2);
    announce(slept);
    return unused;
}

/* For both ranks, before rank 1 makes that call. */
static inline void before_sleep(int call)
{
    snprintf(slept, sizeof slept, "slept-%d", call);
    if (rank == 0)
        await(slept);
    else
        CHECK(pthread_create(&watcher, NULL, announce_sleep, NULL) == 0, "no thread");
}

static inline void after_sleep(void)
{
    if (rank != 0)
        pthread_join(watcher, NULL);
}

#endif
