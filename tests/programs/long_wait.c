/* Rank 1 waits long for a message and rank 2 tests for one as fast as it can, while rank 0 sleeps.
 * Rank 0 then reads from both, whatever state the wait has left them in. */
// ranks: 3
#include "check.h"

int main(void)
{
    start();
    int *exposed = zeroed(sizeof *exposed), got = 0, done = 0;
    *exposed = 100 + rank;
    MPI_Win win;
    MPI_Win_create(exposed, sizeof *exposed, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    MPI_Request request;
    if (rank == 0) {
        usleep(500000);
        for (int peer = 1; peer < ranks; peer++) {
            MPI_Get(&got, 1, MPI_INT, peer, 0, 1, MPI_INT, win);
            MPI_Win_flush(peer, win);
            MPI_Send(&got, 1, MPI_INT, peer, 0, WORLD);
        }
    } else {
        MPI_Irecv(&got, 1, MPI_INT, 0, 0, WORLD, &request);
        if (rank == 1)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        while (!done)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(got == *exposed, "got %d", got);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return finish("long_wait");
}
