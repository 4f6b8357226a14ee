/* usage: long_wait [SLEEPS]
 * Rank 1 waits long for a message and rank 2 tests for one as fast as it can, while rank 0 sleeps.
 * Once rank 1 has slept that often, rank 0 reads from both, whatever state the wait has left them in.
 * Rank 2 must not have slept while it tested. */
// ranks: 3
#include "events.h"

#include <pthread.h>

static unsigned long long wanted_sleeps;

static void *watch(void *sleeps)
{
    await_count(*(Counter *)sleeps, wanted_sleeps);
    announce("slept");
    return NULL;
}

int main(int count, char **arguments)
{
    wanted_sleeps = count > 1 ? atoi(arguments[1]) : 0;
    start();
    int *exposed = zeroed(sizeof *exposed), got = 0, done = 0;
    *exposed = 100 + rank;
    MPI_Win win;
    MPI_Win_create(exposed, sizeof *exposed, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    MPI_Barrier(WORLD);
    MPI_Request request;
    if (rank == 0) {
        usleep(500000);
        await("slept");
        for (int peer = 1; peer < ranks; peer++) {
            MPI_Get(&got, 1, MPI_INT, peer, 0, 1, MPI_INT, win);
            MPI_Win_flush(peer, win);
            MPI_Send(&got, 1, MPI_INT, peer, 0, WORLD);
        }
    } else {
        Counter sleeps = start_counting("btl_rsamsh_sleeps");
        MPI_Irecv(&got, 1, MPI_INT, 0, 0, WORLD, &request);
        if (rank == 1) {
            pthread_t watcher;
            CHECK(pthread_create(&watcher, NULL, watch, &sleeps) == 0, "no thread");
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            pthread_join(watcher, NULL);
        }
        while (!done)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(got == *exposed, "got %d", got);
        CHECK(rank == 1 || counted(sleeps) == 0, "it slept while it tested");
        stop_counting(sleeps);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish("long_wait");
}
