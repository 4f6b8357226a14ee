/* A first contact, a large receive and a large put do not need the other rank to be inside MPI.
 * That rank stays outside until a file shows that its peer has got on without it. */
// ranks: 2
#include "events.h"

enum { LARGEST = 4 << 20 };

static void meet(int waiter, int number)
{
    char name[32];
    snprintf(name, sizeof name, "meeting-%d", number);
    if (rank != waiter)
        announce(name);
    await(name);
}

int main(void)
{
    start();
    uint8_t *data = zeroed(LARGEST);
    int word = 7;
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
    meet(1, 0);
    if (rank == 1)
        MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(rank == 0 || !memcmp(data, &word, sizeof word), "the first message is wrong");

    for (int bytes = 1024; bytes <= LARGEST; bytes *= 2) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Barrier(WORLD);
        if (rank == 0) {
            fill(data, bytes, bytes);
            MPI_Isend(data, bytes, MPI_BYTE, 1, 0, WORLD, &request);
        } else {
            MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            verify(data, bytes, bytes, "message");
        }
        meet(0, bytes);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }

    MPI_Win win;
    MPI_Win_create(data, LARGEST, 1, MPI_INFO_NULL, WORLD, &win);
    for (int bytes = 1 << 16; bytes <= LARGEST; bytes *= 2) {
        MPI_Barrier(WORLD);
        if (rank == 0) {
            fill(data, bytes, -bytes);
            MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
            MPI_Put(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
            MPI_Win_unlock(1, win);
        }
        meet(1, -bytes);
        verify(data, bytes, -bytes, "put");
    }
    MPI_Win_free(&win);
    return finish("away");
}
