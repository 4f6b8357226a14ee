/* A writer gets an exclusive lock although readers overlap their shared locks so that the lock is never free. The
 * readers go on until they see what the writer has written. */
// ranks: 4
#include "check.h"

enum { WRITES = 20, HELD_MICROSECONDS = 500 };

int main(void)
{
    start();
    int *cell;
    MPI_Win win;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, WORLD, &cell, &win);
    *cell = 0;
    MPI_Barrier(WORLD);
    for (int value = 0; value < WRITES;) {
        if (rank == 0)
            usleep(4 * HELD_MICROSECONDS);
        MPI_Win_lock(rank == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, win);
        if (rank == 0) {
            *cell = ++value;
        } else {
            int before;
            MPI_Get(&before, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
            MPI_Win_flush(0, win);
            usleep(HELD_MICROSECONDS);
            MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
            MPI_Win_flush(0, win);
            CHECK(value == before, "the cell changed under a shared lock");
        }
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
    return finish("writer_among_readers");
}
