/* Holds rank 0 back until rank 1 has slept in a call. Rank 1 prints "not woken" if the call then ends without a
 * wake-up, that is, by a timeout. */
#ifndef SLEEPING_H
#define SLEEPING_H

#include "events.h"

#include <pthread.h>

static Counter sleeps, wakeups;
static unsigned long long wakeups_before;
static char slept[16];
static pthread_t watcher;

static inline void *announce_sleep(void *unused)
{
    await_count(sleeps, counted(sleeps) + 2);
    wakeups_before = counted(wakeups);
    announce(slept);
    return unused;
}

static inline void start_watching_sleeps(void)
{
    sleeps = start_counting("btl_rsamsh_sleeps");
    wakeups = start_counting("btl_rsamsh_wakeups");
}

static inline void stop_watching_sleeps(void)
{
    stop_counting(wakeups);
    stop_counting(sleeps);
}

/* Both ranks call this before rank 1 makes the blocking call number `call`. Rank 0 returns once rank 1 has slept
 * twice. */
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
    if (rank == 0)
        return;
    pthread_join(watcher, NULL);
    if (counted(wakeups) == wakeups_before)
        dprintf(STDOUT_FILENO, "%s and was not woken\n", slept);
}

#endif
